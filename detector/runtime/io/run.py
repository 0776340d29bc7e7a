"""`detector predict`: every source streamed through a model, drawn and written down."""

import itertools
import signal
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from detector.core.console import track
from detector.core.detections import Detections
from detector.core.drawing import draw_detections
from detector.core.errors import InputError
from detector.core.images import WRITABLE_SUFFIXES, encode_image, read_image
from detector.core.outputs import Outputs
from detector.core.parallel import batched, map_ahead
from detector.runtime.io.results import DETECTIONS, Result, Write, detections_writer
from detector.runtime.io.sources import Source
from detector.runtime.io.stopping import StopRequest, stop_request
from detector.runtime.io.video import Video, VideoError, video_writer
from detector.runtime.options import Plan
from detector.runtime.predictor import Frame, Predictor
from detector.runtime.prelabels import PreLabels


@dataclass
class Prediction:
    folder: Path
    images: int = 0  # and frames
    detections: int = 0
    unreadable: list[str] = field(default_factory=list)  # a message for each file that failed
    left_out: list[Path] = field(default_factory=list)  # files of the source that are not images or videos
    stopped_by: int | None = None  # the signal that ended it early


class PredictionRun:
    def __init__(
        self, predictor: Predictor, plan: Plan, outputs: Outputs, draw: bool, font: str, labels: PreLabels
    ) -> None:
        self._labels = labels
        self._predictor, self._plan, self._outputs, self._draw = predictor, plan, outputs, draw
        self._annotate = partial(draw_detections, class_names=predictor.class_names, font=font)
        self._outcome = Prediction(outputs.folder)
        self._writers: list[Write] = []

    def process(self, sources: Sequence[Source]) -> Prediction:
        self._refuse_to_overwrite(sources)
        self._labels.require_writable(sources)
        images = [source for source in sources if not source.is_video]
        videos = [source for source in sources if source.is_video]
        if videos or len(images) > self._predictor.backend.batch_size:
            self._predictor = self._predictor.streaming
        names = self._predictor.class_names
        with stop_request() as stop, detections_writer(self._outputs, names) as write, self._labels.writing():
            self._writers = [write]
            try:
                self._on_images(images, stop)
                for source in itertools.takewhile(lambda _: not stop, videos):
                    try:
                        self._on_video(source, stop)
                    except VideoError as error:
                        self._outcome.unreadable.append(str(error))
            except KeyboardInterrupt:
                stop.by = signal.SIGINT
        self._outcome.stopped_by = stop.by
        return self._outcome

    def _record(self, result: Result) -> None:
        for write in self._writers:
            write(result)
        self._outcome.images += 1
        self._outcome.detections += len(result.found)

    def _on_images(self, sources: Sequence[Source], stop: StopRequest) -> None:
        wanted = itertools.takewhile(lambda _: not stop, sources)
        with closing(map_ahead(self._on_batch, batched(wanted, self._predictor.backend.batch_size), threads=2)) as done:
            results = itertools.chain.from_iterable(done)
            for source, result in track(results, "Predicting", len(sources)) if len(sources) > 1 else results:
                self._labels.add_image(source, result.size, result.found)
                self._record(result)

    def _on_batch(self, sources: Sequence[Source]) -> list[tuple[Source, Result]]:
        frames = {}
        for source in sources:
            try:
                frames[source] = self._predictor.frame(source.path, self._plan)
            except InputError as error:
                self._outcome.unreadable.append(str(error))
        all_found = self._predictor.detect(list(frames.values()), self._plan)
        results = []
        for (source, frame), found in zip(frames.items(), all_found, strict=True):
            results.append((source, Result(source.name, None, frame.size, found)))
            if self._draw:
                is_reduced = frame.pixels.shape[:2] != frame.size
                drawing = self._annotate(read_image(source.path) if is_reduced else frame.pixels, found)
                path = self._drawn_path(source)
                self._outputs.write_bytes(path, encode_image(path, drawing))
        return results

    def _on_video(self, source: Source, stop: StopRequest) -> None:
        def detect(images: list[np.ndarray]) -> list[tuple[np.ndarray, Detections]]:
            found = self._predictor.detect([Frame(each, each.shape[:2]) for each in images], self._plan)
            return list(zip(images, found, strict=True))

        with closing(Video(source)) as video, ExitStack() as drawing:
            wanted = itertools.takewhile(lambda _: not stop, video)
            batches = batched(wanted, self._predictor.backend.batch_size if source.camera is None else 1)
            frames = itertools.chain.from_iterable(map_ahead(detect, batches, threads=2))
            write_frame = None
            try:
                for index, (pixels, found) in enumerate(track(frames, source.name.name, video.length)):
                    size = pixels.shape[:2]
                    self._labels.add_frame(source, index, pixels, found)
                    if self._draw:
                        write_frame = write_frame or drawing.enter_context(
                            video_writer(self._outputs, self._drawn_path(source), size, video.frame_rate)
                        )
                        write_frame(self._annotate(pixels, found))
                    self._record(Result(source.name, index, size, found))
            except KeyboardInterrupt:  # caught here, so that the drawing is kept
                stop.by = signal.SIGINT
        if not stop:
            video.require_whole()

    def _drawn_path(self, source: Source) -> Path:
        if source.is_video:
            return self._outputs.folder / source.name.with_suffix(".mp4")
        is_writable = source.name.suffix.lower() in WRITABLE_SUFFIXES
        return self._outputs.folder / (source.name if is_writable else f"{source.name}.jpg")

    def _refuse_to_overwrite(self, sources: Sequence[Source]) -> None:
        """Before any work: nothing may replace a user's file, its own source, or another source's result."""
        self._outputs.require_replaceable([self._outputs.folder / DETECTIONS])
        named: dict[Path, Source] = {}
        for source in sources if self._draw else ():
            drawn = self._drawn_path(source)
            if drawn.exists() and drawn.resolve() == source.path.resolve():
                raise InputError(f"The drawing of {source.path} would replace it. Choose another out=.")
            self._outputs.require_replaceable([drawn])
            if (other := named.setdefault(drawn, source)) != source:
                raise InputError(f"{other.name} and {source.name} would be written under one name. Rename one.")

"""`detector predict`: every source streamed through a model, drawn and written down."""

import itertools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from detector.core.console import track, warn
from detector.core.detections import Detections
from detector.core.drawing import draw_detections
from detector.core.errors import InputError
from detector.core.files import atomic, make_folder
from detector.core.images import WRITABLE_SUFFIXES, read_image, write_image
from detector.core.parallel import batched, map_ahead
from detector.runtime.io.results import (
    DETECTIONS,
    LABEL_WRITERS,
    Result,
    detections_writer,
    require_distinct_stems,
)
from detector.runtime.io.sources import Source, Video
from detector.runtime.options import Plan
from detector.runtime.predictor import Frame, Predictor


@dataclass
class Prediction:
    folder: Path
    images: int = 0  # and frames
    detections: int = 0
    unreadable: list[str] = field(default_factory=list)


class PredictionRun:
    def __init__(self, predictor: Predictor, plan: Plan, folder: Path, draw: bool, font: str) -> None:
        self._predictor, self._plan, self._folder, self._draw = predictor, plan, folder, draw
        self._annotate = partial(draw_detections, class_names=predictor.class_names, font=font)
        self._outcome = Prediction(folder)
        self._open_videos = ExitStack()

    def process(self, sources: Sequence[Source], label_formats: Sequence[str]) -> Prediction:
        self._refuse_to_overwrite(sources)
        if len(sources) > self._predictor.backend.batch_size or any(source.is_video for source in sources):
            self._predictor = self._predictor.streaming
        per_file = set(label_formats) - {"coco"}
        require_distinct_stems([source.name for source in sources if per_file or source.is_video])
        images, videos = ([each for each in sources if each.is_video == wanted] for wanted in (False, True))
        with ExitStack() as files:
            makers = [detections_writer, *(LABEL_WRITERS[name] for name in dict.fromkeys(label_formats))]
            writers = [files.enter_context(make(self._folder, self._predictor.class_names)) for make in makers]
            files.enter_context(self._open_videos)
            try:
                for result in itertools.chain(self._on_images(images), *map(self._on_video, videos)):
                    for write in writers:
                        write(result)
                    self._outcome.images += 1
                    self._outcome.detections += len(result.found)
            except KeyboardInterrupt:  # the only way that a camera ends
                warn("Stopped early. What was found so far is kept.")
        return self._outcome

    def _on_images(self, sources: Sequence[Source]) -> Iterator[Result]:
        batches = map_ahead(self._on_batch, batched(sources, self._predictor.backend.batch_size), threads=2)
        results = itertools.chain.from_iterable(batches)
        return track(results, "Predicting", len(sources)) if len(sources) > 1 else results

    def _on_batch(self, sources: Sequence[Source]) -> list[Result]:
        frames = {}
        for source in sources:
            try:
                frames[source] = self._predictor.frame(source.path, self._plan)
            except InputError as error:
                self._outcome.unreadable.append(str(error))
        results = []
        for (source, frame), found in zip(
            frames.items(), self._predictor.detect(list(frames.values()), self._plan), strict=True
        ):
            results.append(Result(source.name, None, frame.size, found))
            if self._draw:
                pixels = (
                    frame.pixels
                    if frame.pixels.shape[:2] == frame.size
                    else read_image(source.path, self._predictor.card.pixel_range)
                )
                path = self._drawn_path(source)
                make_folder(path.parent)
                write_image(path, self._annotate(pixels, found))
        return results

    def _on_video(self, source: Source) -> Iterator[Result]:
        def detect(images: list[np.ndarray]) -> list[tuple[np.ndarray, Detections]]:
            return list(
                zip(
                    images,
                    self._predictor.detect([Frame(each, each.shape[:2]) for each in images], self._plan),
                    strict=True,
                )
            )

        try:
            video = Video(source)
        except InputError as error:
            self._outcome.unreadable.append(str(error))
            return
        batch_size = self._predictor.backend.batch_size if source.camera is None else 1
        frames = itertools.chain.from_iterable(map_ahead(detect, batched(video, batch_size), threads=2))
        writer, count = None, 0
        for count, (pixels, found) in enumerate(track(frames, source.name.name, video.length), start=1):
            if self._draw:
                writer = writer or self._video_writer(source, video, pixels)
                writer.write(cv2.cvtColor(self._annotate(pixels, found), cv2.COLOR_RGB2BGR))
            yield Result(source.name, count - 1, pixels.shape[:2], found)
        self._open_videos.close()
        # A container's own count is an estimate, so only a real shortfall is a fault.
        if count == 0 or count < 0.9 * (video.length or 0) - 2:
            self._outcome.unreadable.append(
                f"{source.path} is damaged: it ends after {count} of {video.length or 'its'} frames."
            )

    def _video_writer(self, source: Source, video: Video, first: np.ndarray) -> cv2.VideoWriter:
        path = self._drawn_path(source)
        make_folder(path.parent)
        draft = self._open_videos.enter_context(atomic(path))
        writer = cv2.VideoWriter(
            str(draft.absolute()), cv2.VideoWriter.fourcc(*"mp4v"), video.frame_rate, first.shape[1::-1]
        )
        self._open_videos.callback(writer.release)
        if not writer.isOpened():
            raise InputError(f"Cannot write the video {path}. Use draw=false to get the detections alone.")
        return writer

    def _drawn_path(self, source: Source) -> Path:
        if source.is_video:
            return self._folder / source.name.with_suffix(".mp4")
        return self._folder / (source.name if source.name.suffix.lower() in WRITABLE_SUFFIXES else f"{source.name}.jpg")

    def _refuse_to_overwrite(self, sources: Sequence[Source]) -> None:
        """A drawing may replace an earlier drawing, but never a user's own file."""
        is_earlier_run = (self._folder / DETECTIONS).exists()
        for source in sources if self._draw else ():
            path = self._drawn_path(source)
            if path.exists() and (not is_earlier_run or (source.camera is None and path.samefile(source.path))):
                raise InputError(f"The drawing of {source.path} would replace {path}. Choose another out=.")

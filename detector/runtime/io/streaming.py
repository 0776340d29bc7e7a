"""Sources run through a model, in order: what `predict_stream` and `detector predict` share."""

import itertools
import re
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from detector.core.console import warn
from detector.core.detections import Detections, Origin
from detector.core.errors import InputError
from detector.core.parallel import batched, map_ahead
from detector.runtime.io.live import Event, live_events
from detector.runtime.io.remote import remote_events
from detector.runtime.io.sources import Source
from detector.runtime.io.video import VideoFrame, VideoInfo, open_camera, open_file
from detector.runtime.options import Plan, StreamOptions
from detector.runtime.postprocessing.near_misses import can_look_lower, looking_lower, sifted
from detector.runtime.tracking import Tracker

if TYPE_CHECKING:
    from detector.runtime.predictor import Frame, Predictor


@dataclass(frozen=True)
class Result:
    source: Source
    frame: "Frame"
    found: Detections
    near_misses: Detections | None = None


@dataclass
class Clip:
    """Sources that follow one another: a video's frames, or images. Objects are tracked within one clip."""

    name: Path
    sources: Sequence[Source]
    tracker: Tracker | None = None
    info: VideoInfo | None = None  # a video's, from its first result on

    @property
    def is_video(self) -> bool:
        return self.sources[0].is_video


class Streaming:
    """A source that cannot be read adds a message to `problems`, and the others are still done."""

    def __init__(
        self,
        predictor: "Predictor",
        plan: Plan,
        options: StreamOptions,
        sources: Sequence[Source],
        with_near_misses: bool = False,
    ) -> None:
        self._predictor, self._plan, self._options = predictor, plan, options
        self._sifting: Plan | None = None
        self.clips = _clips(sources, by_folder=options.track)
        self.problems: list[str] = []
        if options.track:
            for clip in self.clips:
                clip.tracker = Tracker(plan.thresholds)
            self._plan = replace(plan, thresholds=Tracker(plan.thresholds).weak_thresholds)
        elif with_near_misses and can_look_lower(plan):
            self._plan, self._sifting = looking_lower(plan), plan

    def detections(self) -> Generator[Detections, None, None]:
        for clip in self.clips:
            with closing(self.results(clip)) as results:
                for result in results:
                    yield result.found
        if self.problems:
            raise InputError("\n".join(sorted(self.problems)))

    def results(self, clip: Clip, should_stop: Callable[[], bool] = lambda: False) -> Generator[Result, None, None]:
        with closing((self._on_video if clip.is_video else self._on_images)(clip, should_stop)) as results:
            for result in results:
                if clip.tracker:
                    yield replace(result, found=clip.tracker.update(result.found, result.found.time))
                elif self._sifting:
                    yield Result(result.source, result.frame, *sifted(result.found, self._sifting))
                else:
                    yield result

    def _on_images(self, clip: Clip, should_stop: Callable[[], bool]) -> Generator[Result, None, None]:
        batch_size = self._predictor.backend.batch_size
        predictor = self._predictor.streaming if len(clip.sources) > batch_size else self._predictor

        def on_batch(batch: list[tuple[int, Source]]) -> list[Result]:
            read = []
            for number, source in batch:
                try:
                    frame, origin = predictor.read(source, self._plan)
                    read.append((source, frame, replace(origin, frame=number) if clip.tracker else origin))
                except InputError as error:
                    self.problems.append(str(error))
            return self._detect(predictor, read)

        wanted = itertools.takewhile(lambda _: not should_stop(), enumerate(clip.sources))
        with closing(map_ahead(on_batch, batched(wanted, batch_size), threads=2)) as done:
            yield from itertools.chain.from_iterable(done)

    def _on_video(self, clip: Clip, should_stop: Callable[[], bool]) -> Generator[Result, None, None]:
        with closing(self._frames(clip, should_stop)) as frames:
            first = list(itertools.islice(frames, 1))
            all_frames = itertools.chain(first, frames)
            if not clip.info or clip.info.is_live:  # a frame that waited its turn would be an old one
                for frame in all_frames:
                    yield from self._detect(self._predictor, [frame])
                return
            batches = batched(all_frames, self._predictor.backend.batch_size)
            with closing(map_ahead(partial(self._detect, self._predictor.streaming), batches, threads=2)) as done:
                yield from itertools.chain.from_iterable(done)

    def _frames(self, clip: Clip, should_stop: Callable[[], bool]) -> Generator["_Input", None, None]:
        (source,) = clip.sources
        try:
            with closing(self._events(source)) as events:
                for event in itertools.takewhile(lambda _: not should_stop(), events):
                    if isinstance(event, VideoInfo):
                        clip.info = event
                    elif isinstance(event, str):
                        warn(event)
                    elif isinstance(event, VideoFrame):
                        frame, origin = self._predictor.read(event.pixels, self._plan)
                        yield source, frame, replace(origin, source=str(source), frame=event.number, time=event.time)
        except InputError as error:
            self.problems.append(source.explain(error))

    def _events(self, source: Source) -> Generator[Event, None, None]:
        if source.remote:
            yield from remote_events(source.remote, self._options.timeout_seconds, self._options.reconnect)
        elif source.camera is not None:
            connect = partial(open_camera, source.camera, str(source))
            yield from live_events(connect(), connect, self._options.reconnect)
        else:
            with closing(open_file(source.path, str(source))) as video:
                yield video.info
                yield from video
            video.require_whole(source.path)

    def _detect(self, predictor: "Predictor", inputs: Sequence["_Input"]) -> list[Result]:
        all_found = predictor.detect([frame for _, frame, _ in inputs], self._plan)
        return [
            Result(source, frame, found.with_origin(origin))
            for (source, frame, origin), found in zip(inputs, all_found, strict=True)
        ]


_Input = tuple[Source, "Frame", Origin]


def _clips(sources: Sequence[Source], by_folder: bool) -> list[Clip]:
    """First the images, then each video. For tracking, a folder's images are frames, with 9.jpg before 10.jpg."""
    folders: dict[Path, list[Source]] = {}
    for source in sorted(sources, key=_natural_order) if by_folder else sources:
        if not source.is_video:
            folders.setdefault(source.name.parent if by_folder else Path(), []).append(source)
    clips = [Clip(folder if folder.name else Path("images"), images) for folder, images in folders.items()]
    return clips + [Clip(source.name, [source]) for source in sources if source.is_video]


def _natural_order(source: Source) -> list[str | int]:
    parts = re.split(r"([0-9]+)", source.name.as_posix())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]

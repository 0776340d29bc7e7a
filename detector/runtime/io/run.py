"""`detector predict`: every source streamed through a model, drawn and written down."""

import itertools
import signal
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path

from detector.core.console import track
from detector.core.errors import InputError
from detector.core.growing import FileFull, growing_file
from detector.core.outputs import Outputs
from detector.runtime.io.drawings import Drawings, drawn_path
from detector.runtime.io.results import COUNTS, DETECTIONS, detections_entry, json_array, mot_rows, tracks_path
from detector.runtime.io.stopping import StopRequest, stop_request
from detector.runtime.io.streaming import Clip, Result, Streaming
from detector.runtime.prelabels import PreLabels


@dataclass
class Prediction:
    folder: Path
    images: int = 0  # and frames
    detections: int = 0
    counts: dict[str, int] = field(default_factory=dict)  # with track=true, the distinct objects of each class
    unreadable: list[str] = field(default_factory=list)  # a message for each file that failed
    left_out: list[Path] = field(default_factory=list)  # files of the source that are not images or videos
    stopped_by: int | None = None  # the signal that ended it early


class PredictionRun:
    """`font` is None for no drawings."""

    def __init__(
        self, streaming: Streaming, class_names: Sequence[str], outputs: Outputs, font: str | None, labels: PreLabels
    ) -> None:
        self._streaming, self._class_names, self._outputs = streaming, class_names, outputs
        self._font, self._labels = font, labels
        self._outcome = Prediction(outputs.folder, unreadable=streaming.problems)

    def process(self) -> Prediction:
        clips = self._streaming.clips
        with stop_request() as stop, ExitStack() as files:
            self._refuse_to_overwrite(clips)
            if clips[-1].is_video:  # a second run would take the files from under this one, perhaps for days
                files.enter_context(self._outputs.reserved(DETECTIONS))
            self._detections = files.enter_context(json_array(self._outputs, DETECTIONS))
            if clips[0].tracker:
                self._counts = files.enter_context(json_array(self._outputs, COUNTS))
            files.enter_context(self._labels.writing())
            for clip in clips:
                try:
                    if not stop:
                        self._on_clip(clip, stop)
                except FileFull as error:
                    if error.path != drawn_path(self._outputs.folder, clip.sources[0]):
                        raise
                    self._outcome.unreadable.append(str(error))
        self._outcome.stopped_by = stop.by
        return self._outcome

    def _on_clip(self, clip: Clip, stop: StopRequest) -> None:
        with ExitStack() as files:
            drawings = self._font and files.enter_context(closing(Drawings(self._outputs, clip, self._font)))
            if clip.tracker:
                tracks = files.enter_context(growing_file(self._outputs, tracks_path(self._outputs.folder, clip)))
                files.callback(self._count, clip)
            results = files.enter_context(closing(self._streaming.results(clip, lambda: bool(stop))))
            try:
                for result in _with_progress(results, clip):
                    self._record(result)
                    if clip.tracker:
                        tracks.append(mot_rows(result.found))
                        self._counts.add_for_now(self._counts_entry(clip))
                    if drawings:
                        drawings.add(result)
            except KeyboardInterrupt:  # the second Ctrl-C
                stop.by = signal.SIGINT

    def _record(self, result: Result) -> None:
        source, frame, found = result.source, result.frame, result.found
        if source.is_video:
            assert found.frame is not None
            self._labels.add_frame(source, found.frame, frame.pixels, found, result.near_misses)
        else:
            self._labels.add_image(source, frame.size, found, result.near_misses)
        self._detections.add(detections_entry(result))
        self._outcome.images += 1
        self._outcome.detections += len(found)

    def _counts_entry(self, clip: Clip) -> dict[str, object]:
        return {"source": clip.name.as_posix(), "counts": self._counts_of(clip)}

    def _counts_of(self, clip: Clip) -> dict[str, int]:
        assert clip.tracker
        return {self._class_names[id_]: count for id_, count in clip.tracker.counts.items()}

    def _count(self, clip: Clip) -> None:
        self._counts.add(self._counts_entry(clip))
        for name, count in self._counts_of(clip).items():
            self._outcome.counts[name] = self._outcome.counts.get(name, 0) + count

    def _refuse_to_overwrite(self, clips: Sequence[Clip]) -> None:
        """Before any work: nothing may replace a user's file, its own source, or another source's result."""
        folder, sources = self._outputs.folder, [source for clip in clips for source in clip.sources]
        wanted = [(tracks_path(folder, clip), clip.name) for clip in clips if clip.tracker]
        self._outputs.require_replaceable([folder / DETECTIONS, *([folder / COUNTS] if wanted else [])])
        for source in sources if self._font else ():
            drawn = drawn_path(folder, source)
            if drawn.exists() and drawn.resolve() == source.path.resolve():
                raise InputError(f"The drawing of {source} would replace it. Choose another out=.")
            wanted.append((drawn, source.name))
        named: dict[Path, Path] = {}
        for path, name in wanted:
            self._outputs.require_replaceable([path])
            if (other := named.setdefault(path, name)) != name:
                raise InputError(f"{other} and {name} would be written under one name. Rename one.")
        self._labels.require_writable(sources)


def _with_progress(results: Iterable[Result], clip: Clip) -> Iterable[Result]:
    if not clip.is_video:
        return track(results, "Predicting", len(clip.sources)) if len(clip.sources) > 1 else results
    results = iter(results)
    first = list(itertools.islice(results, 1))  # the length is known once the video is open
    return track(itertools.chain(first, results), clip.name.name, clip.info.length if clip.info else None)

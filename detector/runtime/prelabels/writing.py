"""What a prediction run sees of pre-labels."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from detector.core.card import Size
from detector.core.detections import Detections
from detector.core.errors import InputError
from detector.core.outputs import Outputs
from detector.runtime.io.sources import Source
from detector.runtime.prelabels.writers import WRITERS, Result, Write, frame_namesakes, label_paths, shared_paths


class PreLabels:
    """With no formats, it does nothing."""

    def __init__(self, outputs: Outputs, formats: Sequence[str], class_names: Sequence[str]) -> None:
        self._outputs, self._formats, self._class_names = outputs, list(dict.fromkeys(formats)), class_names
        self._writers: list[Write] = []

    def require_writable(self, sources: Sequence[Source]) -> None:
        """Before any work: nothing may replace a user's file, or another source's labels."""
        self._outputs.require_replaceable(shared_paths(self._outputs.folder, self._formats))
        for video, image in frame_namesakes(self._formats, sources):
            raise InputError(f"A frame of {video.name} and {image.name} would be written under one name. Rename one.")
        named: dict[Path, Source] = {}
        for source in sources:
            paths = label_paths(self._outputs.folder, self._formats, source)
            self._outputs.require_replaceable(paths)
            for path in paths:
                if (other := named.setdefault(path, source)) != source:
                    raise InputError(f"{other.name} and {source.name} would be written under one name. Rename one.")

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The datasets are whole when this block ends."""
        with ExitStack() as files:
            self._writers = [
                files.enter_context(WRITERS[name](self._outputs, self._class_names)) for name in self._formats
            ]
            yield

    def add_image(self, source: Source, size: Size, found: Detections) -> None:
        for write in self._writers:
            write(Result(source.name, None, size, found))

    def add_frame(self, source: Source, number: int, pixels: np.ndarray, found: Detections) -> None:
        """A video's frame, in RGB and with nothing drawn on it."""
        for write in self._writers:
            write(Result(source.name, number, pixels.shape[:2], found))

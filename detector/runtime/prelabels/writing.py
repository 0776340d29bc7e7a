"""What a prediction run sees of pre-labels."""

import glob
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from detector.core.card import Size
from detector.core.console import say
from detector.core.csv_text import csv_text
from detector.core.detections import Detections
from detector.core.errors import InputError
from detector.core.images import encode_image
from detector.core.outputs import Outputs
from detector.datasets.dataset import Sample
from detector.datasets.layout.pre_labels import TO_LABEL
from detector.datasets.validation.fingerprints import look_of, read_look
from detector.runtime.io.sources import Source
from detector.runtime.prelabels.formats import FORMATS, PreLabelled
from detector.runtime.prelabels.images import clean_copy, frame_name
from detector.runtime.prelabels.numbering import LEFT_OUT, Numbering
from detector.runtime.prelabels.priority import priorities, uncertainty

_FRAME_NUMBER = "_" + "[0-9]" * 6


class LabelRequest(NamedTuple):
    formats: Sequence[str]
    numbering: Numbering
    model_name: str
    has_drawings: bool


class PreLabels:
    """With no formats, it does nothing."""

    def __init__(self, outputs: Outputs, request: LabelRequest) -> None:
        self._outputs, self._numbering, self._has_drawings = outputs, request.numbering, request.has_drawings
        credit = f"Model-labelled by {request.model_name}"
        self._formats = [FORMATS[name](outputs, request.numbering, credit) for name in dict.fromkeys(request.formats)]
        self._images: list[PreLabelled] = []

    def require_writable(self, sources: Sequence[Source]) -> None:
        """Before any work: nothing may replace a user's file, or what is written for another source."""
        if not self._formats:
            return
        shared = [path for each in self._formats for path in each.shared_paths()]
        self._outputs.require_replaceable([self._outputs.folder / TO_LABEL, *shared])
        named: dict[Path, Source] = {}
        frames: dict[Path, Source] = {}  # each video, by the series of its frames' files
        for source in sorted(sources, key=lambda source: not source.is_video):
            if self._has_drawings and source.name.parts[:2] in {(each.name, "images") for each in self._formats}:
                raise InputError(f"The drawing of {source.name} would lie among the clean images. Set draw=false.")
            name = frame_name(source.name, 0) if source.is_video else source.name
            for path in (path for each in self._formats for path in each.paths_of(name)):
                series = _series(path)
                if source.is_video:
                    frames[series] = source
                    self._outputs.require_replaceable(path.parent.glob(series.name))
                elif series in frames:
                    raise _one_name(f"A frame of {frames[series].name}", source)
                self._outputs.require_replaceable([path])
                if (other := named.setdefault(path, source)) != source:
                    raise _one_name(other.name, source)
        for each in self._formats:
            each.require_joinable(lambda path: path in named or _series(path) in frames)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The datasets are whole when this block ends. After a kill, each lists at least half of its images."""
        for each in self._formats:
            each.start()
        yield
        if self._formats:
            self._write_lists()

    def add_image(self, source: Source, size: Size, found: Detections, near_misses: Detections | None) -> None:
        if self._formats:
            self._add(source.name, size, found, near_misses, partial(clean_copy, source.path), read_look(source.path))

    def add_frame(
        self, source: Source, number: int, pixels: np.ndarray, found: Detections, near_misses: Detections | None
    ) -> None:
        """A video's frame, in RGB and with nothing drawn on it."""
        if self._formats:
            name, encode = frame_name(source.name, number), partial(encode_image, rgb=pixels)
            self._add(name, pixels.shape[:2], found, near_misses, encode, look_of(pixels))

    def announce(self) -> None:
        if self._formats:
            say(f"Model-labelled datasets, to be corrected: {', '.join(str(each.folder) for each in self._formats)}")
            say(f"{self._outputs.folder / TO_LABEL} lists first the images that would teach the model most.")

    def _add(
        self,
        name: Path,
        size: Size,
        found: Detections,
        near_misses: Detections | None,
        encode: Callable[[Path], bytes],
        look: np.ndarray,
    ) -> None:
        found, near_misses = self._wanted(found), self._wanted(near_misses or Detections.empty())
        class_ids = self._numbering.of_model[found.class_ids]
        sample = Sample(name, *size, found.boxes, class_ids, np.zeros(len(found), bool))
        image = PreLabelled(sample, found.scores, uncertainty(found.scores) + uncertainty(near_misses.scores), look)
        content = cache(encode)
        for each in self._formats:
            path = each.image_path(name)
            copy = content(name.with_suffix(path.suffix))
            each.add(image)  # first, since an image that a kill left without its label file would be background
            self._outputs.write_bytes(path, copy)
        self._images.append(image)
        if len(self._images).bit_count() == 1:  # at each doubling, so that the time stays linear
            self._write_lists()

    def _wanted(self, found: Detections) -> Detections:
        return found[self._numbering.of_model[found.class_ids] != LEFT_OUT]

    def _write_lists(self) -> None:
        worth = priorities([image.uncertainty for image in self._images], [image.look for image in self._images])
        ranked = sorted(zip(self._images, worth, strict=True), key=lambda pair: -pair[1])
        for each in self._formats:
            each.write_lists(self._images, [image for image, _ in ranked])
        rows = (
            (image.sample.path.as_posix(), round(priority, 3), round(image.uncertainty, 3), len(image.scores))
            for image, priority in ranked
        )
        table = csv_text(("image", "priority", "uncertainty", "boxes"), rows)
        self._outputs.write_text(self._outputs.folder / TO_LABEL, table)


def _series(path: Path) -> Path:
    """For a file that is named like a frame, the pattern that matches every frame of its video."""
    return path.with_stem(re.sub(f"{_FRAME_NUMBER}$", _FRAME_NUMBER, glob.escape(path.stem)))


def _one_name(first: object, second: Source) -> InputError:
    return InputError(f"{first} and {second.name} would be written under one name. Rename one.")

"""From each export target's outputs for one image to candidates on the canvas."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from detector.coding import build_coder
from detector.coding.decoding import Output, decode_passing, passing_scores
from detector.core.card import ModelCard
from detector.core.detections import Detections
from detector.core.errors import InputError, require_choice

NetworkOutputs = Mapping[str, Output]


class Reader(ABC):
    def __init__(self, card: ModelCard, channels_last: bool) -> None:
        self._card, self._channels_last = card, channels_last

    @abstractmethod
    def read(self, outputs: NetworkOutputs, confidence: float) -> Detections:
        """The candidates whose score reaches the confidence."""

    @abstractmethod
    def check(self, outputs: NetworkOutputs) -> None:
        """Raise a ValueError unless the outputs are what the card describes."""

    def _named(self, found: Detections) -> Detections:
        """For outputs that hold class numbers, whose shapes cannot show a wrong card at load."""
        if (highest := found.class_ids.max(initial=0)) >= len(self._card.class_names):
            raise InputError(f"The model found class {highest}, but its card names {len(self._card.class_names)}.")
        return found


def build_reader(card: ModelCard, channels_last: bool) -> Reader:
    require_choice("target", card.target, READERS)
    return READERS[card.target](card, channels_last)


class RawMaps(Reader):
    activated = False

    def __init__(self, card: ModelCard, channels_last: bool) -> None:
        super().__init__(card, channels_last)
        self._coder = build_coder(card)

    def read(self, outputs: NetworkOutputs, confidence: float) -> Detections:
        return decode_passing(self._coder, self._maps(outputs), confidence, self.activated)

    def check(self, outputs: NetworkOutputs) -> None:
        if len(outputs) != len(self._coder.maps) or set(maps := self._maps(outputs)) != set(self._coder.maps):
            raise ValueError(f"its outputs are {list(outputs)}, where the card needs {list(self._coder.maps)}")
        for name, (stride, quantity) in self._coder.maps.items():
            *grid, channels = maps[name].stored.shape
            needed = self._coder.slots * quantity.depth
            if channels != needed:
                classes = len(self._card.class_names)
                raise ValueError(f"{name} has {channels} channels, where the card's {classes} classes need {needed}")
            if (abs(np.multiply(grid, stride) - self._card.image_size) >= stride).any():
                raise ValueError(f"{name} has {grid} cells, which is not {list(self._card.image_size)} px / {stride}")

    def _maps(self, outputs: NetworkOutputs) -> NetworkOutputs:
        if self._channels_last:
            return outputs
        return {name: output.holding(output.stored.transpose(1, 2, 0)) for name, output in outputs.items()}


class PeopleNetMaps(RawMaps):
    activated = True

    def check(self, outputs: NetworkOutputs) -> None:
        super().check(outputs)
        coverage = next(iter(self._maps(outputs).values())).real()
        if coverage.min() < -0.01 or coverage.max() > 1.01:
            raise ValueError(f"its coverage is not within 0..1, as that of target={self._card.target} is")

    def _maps(self, outputs: NetworkOutputs) -> NetworkOutputs:
        # Files disagree on names and order, but coverage is always the smaller.
        by_size = sorted(outputs.values(), key=lambda output: output.stored.size)
        return super()._maps(dict(zip(self._coder.maps, by_size, strict=True)))


class Yolov5Rows(Reader):
    def read(self, outputs: NetworkOutputs, confidence: float) -> Detections:
        output = next(iter(outputs.values()))
        passing = output.holding(output.stored[:, 4]).may_reach(confidence)
        rows = output.holding(output.stored[passing]).real()
        return passing_scores(_corners(rows), rows[:, 4:5] * rows[:, 5:], np.zeros_like(passing), confidence)

    def check(self, outputs: NetworkOutputs) -> None:
        shape, classes = next(iter(outputs.values())).stored.shape, len(self._card.class_names)
        if shape[1:] != (5 + classes,):
            raise ValueError(f"its output is {list(shape)}, where {classes} classes need rows of {5 + classes}")


class Yolov8Columns(Reader):
    def read(self, outputs: NetworkOutputs, confidence: float) -> Detections:
        (columns,) = (output.real() for output in outputs.values())
        rows = columns[:, columns[4:].max(axis=0) >= np.float32(confidence)].T
        return passing_scores(_corners(rows), rows[:, 4:], np.zeros(len(rows), np.int64), confidence)

    def check(self, outputs: NetworkOutputs) -> None:
        shapes, classes = [list(output.stored.shape) for output in outputs.values()], len(self._card.class_names)
        if [shape[:-1] for shape in shapes] != [[4 + classes]]:
            raise ValueError(f"its outputs are {shapes}, where {classes} classes need one of {4 + classes} rows")


class ScoredRows(Reader):
    """Corners, score and class, as DeepStream-Yolo's parser reads them."""

    def read(self, outputs: NetworkOutputs, confidence: float) -> Detections:
        (rows,) = (output.real() for output in outputs.values())
        rows = rows[rows[:, 4] >= np.float32(confidence)]
        return self._named(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(np.int64)))

    def check(self, outputs: NetworkOutputs) -> None:
        if [output.stored.shape[1:] for output in outputs.values()] != [(6,)]:
            raise ValueError(f"its outputs {list(outputs)} are not one table of corners, score and class")


class FinalDetections(Reader):
    def read(self, outputs: NetworkOutputs, confidence: float) -> Detections:
        height, width = self._card.image_size
        boxes, classes, scores, count = (output.real() for output in outputs.values())
        corners = boxes[:, [1, 0, 3, 2]] * np.array([width, height] * 2, np.float32)
        found = self._named(Detections(corners, scores, classes.astype(np.int64))[: int(count)])
        return found[found.scores >= np.float32(confidence)]

    def check(self, outputs: NetworkOutputs) -> None:
        if [np.ndim(output.stored) for output in outputs.values()] != [2, 1, 1, 0]:
            raise ValueError(f"its outputs {list(outputs)} are not boxes, classes, scores and a count")


def _corners(rows: np.ndarray) -> np.ndarray:
    centre, half_size = rows[:, :2], rows[:, 2:4] / 2
    return np.concatenate([centre - half_size, centre + half_size], axis=1)


READERS: dict[str, type[Reader]] = {
    "raw": RawMaps,
    "yolov5": Yolov5Rows,
    "yolov8": Yolov8Columns,
    "deepstream": PeopleNetMaps,
    "deepstream_yolo": ScoredRows,
    "peoplenet": PeopleNetMaps,
    "detections": FinalDetections,
}

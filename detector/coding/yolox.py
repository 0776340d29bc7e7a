"""YOLOX's head: for each cell, one box without an anchor, an objectness, and a sigmoid for each class."""

from collections.abc import Mapping, Sequence

import numpy as np

from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import SCORE_LOGITS, Cells, Coder, Quantity


class YoloxCoder(Coder):
    slots = 1
    gate = "objectness"

    def __init__(self, class_count: int, strides: Sequence[int]) -> None:
        self.class_count, self.strides = class_count, tuple(strides)
        self.quantities = (
            Quantity("objectness", 1, "sigmoid", SCORE_LOGITS),
            Quantity("box", 4, "linear"),
            Quantity("classes", class_count, "sigmoid", SCORE_LOGITS),
        )

    def boxes(self, ops: ArrayOps, values: Mapping[str, Array], cells: Cells) -> Array:
        centre, half_size = cells.positions + values["box"][..., :2], ops.exp(values["box"][..., 2:]) * 0.5
        return ops.concat([centre - half_size, centre + half_size], -1) * cells.stride

    def scores(self, values: Mapping[str, Array]) -> Array:
        return values["objectness"] * values["classes"]

    def channel_classes(self, quantity: Quantity) -> np.ndarray | None:
        return np.arange(self.class_count) if quantity.name == "classes" else None


CODER = YoloxCoder

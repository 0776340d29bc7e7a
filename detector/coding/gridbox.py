"""DetectNet_v2's gridbox: for each class of each cell, a coverage and the distances to a box's four sides."""

from collections.abc import Mapping

import numpy as np

from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import SCORE_LOGITS, Cells, Coder, Quantity

# DeepStream's parser hard-codes both.
UNIT = 35.0
OFFSET = 0.5  # half a pixel, not half a cell


class GridboxCoder(Coder):
    gate = "coverage"

    def __init__(self, class_count: int, stride: int) -> None:
        self.class_count = self.slots = class_count
        self.strides = (stride,)
        self.quantities = (
            Quantity("coverage", 1, "sigmoid", SCORE_LOGITS),
            Quantity("distances", 4, "linear"),
        )

    def boxes(self, ops: ArrayOps, values: Mapping[str, Array], cells: Cells) -> Array:
        point = cells.positions * cells.stride + OFFSET
        reach = values["distances"] * UNIT
        return ops.concat([point - reach[..., :2], point + reach[..., 2:]], -1)

    def scores(self, values: Mapping[str, Array]) -> Array:
        return values["coverage"]

    def first_class(self, slots: np.ndarray) -> np.ndarray:
        return slots

    def channel_classes(self, quantity: Quantity) -> np.ndarray:
        return np.repeat(np.arange(self.class_count), quantity.depth)


CODER = GridboxCoder

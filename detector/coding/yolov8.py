"""The head of YOLOv8 and its successors: for each cell, a score for each class and the distances to four sides."""

from collections.abc import Mapping, Sequence

import numpy as np

from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import SCORE_LOGITS, Cells, Coder, Quantity


class Yolov8Coder(Coder):
    slots = 1
    gate = "classes"

    def __init__(self, class_count: int, strides: Sequence[int], bins: int) -> None:
        """A distance, in cells, is the mean of a softmax over `bins` whole numbers. With one bin it is the value."""
        if not 1 <= bins <= 64:
            raise ValueError("bins must be from 1 to 64")
        self.class_count, self.strides, self.bins = class_count, tuple(strides), bins
        self.quantities = (
            Quantity("classes", class_count, "sigmoid", SCORE_LOGITS),
            Quantity("sides", 4 * bins, "linear"),
        )

    def boxes(self, ops: ArrayOps, values: Mapping[str, Array], cells: Cells) -> Array:
        sides = values["sides"]
        if self.bins > 1:
            steps = ops.constant(np.arange(self.bins, dtype=np.float32))
            logits = (sides[..., first : first + self.bins] for first in range(0, 4 * self.bins, self.bins))
            sides = ops.concat([ops.sum(ops.softmax(each) * steps)[..., None] for each in logits], -1)
        centre = cells.positions + 0.5
        return ops.concat([centre - sides[..., :2], centre + sides[..., 2:]], -1) * cells.stride

    def scores(self, values: Mapping[str, Array]) -> Array:
        return values["classes"]

    def channel_classes(self, quantity: Quantity) -> np.ndarray | None:
        return np.arange(self.class_count) if quantity.name == "classes" else None


CODER = Yolov8Coder

"""YOLOv5's Detect: a box and an objectness for each anchor of each cell, and a sigmoid for each class."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detector.coding.anchors import refit_anchors
from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import SCORE_LOGITS, Cells, Coder, Quantity


class YoloCoder(Coder):
    gate = "objectness"

    def __init__(self, class_count: int, strides: Sequence[int], anchors: Sequence[Sequence[Sequence[float]]]) -> None:
        self.class_count = class_count
        self.strides = tuple(strides)
        self.anchors = np.array(anchors, np.float32)
        if self.anchors.ndim != 3 or self.anchors.shape[::2] != (len(strides), 2) or self.anchors.min() <= 0:
            raise ValueError("anchors must hold, for each stride, equally many [width, height] pairs in pixels")
        self.slots = self.anchors.shape[1]
        self.quantities = (
            Quantity("objectness", 1, "sigmoid", SCORE_LOGITS),
            Quantity("box", 4, "sigmoid", (-6.0, 6.0)),
            Quantity("classes", class_count, "sigmoid", SCORE_LOGITS),
        )

    def boxes(self, ops: ArrayOps, values: Mapping[str, Array], cells: Cells) -> Array:
        shift, growth = values["box"][..., :2], values["box"][..., 2:]
        anchors = ops.take(ops.constant(self.anchors[self.strides.index(cells.stride)]), cells.slots)
        centre = (2 * shift + (cells.positions - 0.5)) * cells.stride
        half_size = growth * growth * (2 * anchors)
        return ops.concat([centre - half_size, centre + half_size], -1)

    def scores(self, values: Mapping[str, Array]) -> Array:
        return values["objectness"] * values["classes"]

    def channel_classes(self, quantity: Quantity) -> np.ndarray | None:
        return np.tile(np.arange(self.class_count), self.slots) if quantity.name == "classes" else None

    def refit(self, sizes: np.ndarray) -> dict[str, Any]:
        anchors = refit_anchors(self.anchors.reshape(-1, 2), sizes)
        return {} if anchors is None else {"anchors": anchors.reshape(self.anchors.shape).round(1).tolist()}


CODER = YoloCoder

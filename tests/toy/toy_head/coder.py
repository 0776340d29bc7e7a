import numpy as np

from detector.coding.coder import SCORE_LOGITS, Coder, Quantity


class CentreCoder(Coder):
    """One box for each cell. It names no gate."""

    slots = 1

    def __init__(self, class_count, stride):
        self.class_count, self.strides = class_count, (stride,)
        self.quantities = (Quantity("shape", 4, "linear"), Quantity("kinds", class_count, "sigmoid", SCORE_LOGITS))

    def boxes(self, ops, values, cells):
        centre = (cells.positions + 0.5 + values["shape"][..., :2]) * cells.stride
        half_size = ops.exp(values["shape"][..., 2:]) * cells.stride
        return ops.concat([centre - half_size, centre + half_size], -1)

    def scores(self, values):
        return values["kinds"]

    def channel_classes(self, quantity):
        return np.arange(self.class_count) if quantity.name == "kinds" else None

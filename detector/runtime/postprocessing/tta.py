"""Test-time augmentation: scaled and mirrored views of a canvas."""

from dataclasses import dataclass
from typing import Annotated, Literal

import cv2
import msgspec
import numpy as np

from detector.core.boxes import mirror
from detector.core.card import Size, round_up
from detector.core.placement import Placement
from detector.runtime.backends.base import SIZE_MULTIPLE

Flip = Literal["none", "lr", "ud"]
Scale = Annotated[float, msgspec.Meta(ge=0.1, le=4)]
SCALES = (1.0, 0.83, 0.67)
FLIPS: tuple[Flip, ...] = ("none", "lr", "none")


@dataclass(frozen=True)
class View:
    scale: float
    flip: Flip = "none"

    def placement(self, canvas: Size, fixed_shape: bool) -> Placement:
        """Padded on the right and below: to the whole canvas where the shape is fixed."""
        content = max(1, int(canvas[0] * self.scale)), max(1, int(canvas[1] * self.scale))
        return Placement(canvas, content, canvas if fixed_shape else round_up(content, SIZE_MULTIPLE))

    def paint(self, canvas: np.ndarray, placement: Placement) -> np.ndarray:
        return placement.paint(canvas if self.flip == "none" else cv2.flip(canvas, int(self.flip == "lr")))

    def undo(self, boxes: np.ndarray, placement: Placement) -> np.ndarray:
        boxes = placement.to_image(boxes)
        if self.flip == "none":
            return boxes
        height, width = placement.image
        return mirror(boxes, 0, width) if self.flip == "lr" else mirror(boxes, 1, height)

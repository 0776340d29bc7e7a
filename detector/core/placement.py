"""Putting an image on a network's canvas, and taking boxes there and back."""

from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from detector.core.card import Resize, Size

GREY = (114, 114, 114)


def resize(pixels: np.ndarray, size: Size) -> np.ndarray:
    """Bilinear, after halving as often as fits: as smooth as an area filter, and several times faster."""
    height, width = size
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    return pixels if pixels.shape[:2] == size else cv2.resize(pixels, (width, height))


def scaled(size: Size, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


@dataclass(frozen=True)
class Placement:
    """An image, resized to `content`, with its corner at `top`, `left` of a grey canvas."""

    image: Size
    content: Size
    canvas: Size
    top: int = 0
    left: int = 0

    @classmethod
    def centred(cls, image: Size, content: Size, canvas: Size) -> Self:
        return cls(image, content, canvas, (canvas[0] - content[0]) // 2, (canvas[1] - content[1]) // 2)

    @classmethod
    def fit(cls, image: Size, canvas: Size, rule: Resize) -> Self:
        ratio = min(canvas[0] / image[0], canvas[1] / image[1])
        return cls.centred(image, canvas if rule == "stretch" else scaled(image, ratio), canvas)

    @property
    def scale(self) -> float:
        """Canvas pixels per image pixel, on the axis that keeps more detail."""
        return max(self.content[0] / self.image[0], self.content[1] / self.image[1])

    def paint(self, pixels: np.ndarray) -> np.ndarray:
        """The canvas. The pixels may be the image at any resolution."""
        content = resize(pixels, self.content)
        if self.content == self.canvas:
            return content
        below = self.canvas[0] - self.content[0] - self.top
        right = self.canvas[1] - self.content[1] - self.left
        return cv2.copyMakeBorder(content, self.top, below, self.left, right, cv2.BORDER_CONSTANT, value=GREY)

    def to_canvas(self, boxes: np.ndarray) -> np.ndarray:
        return boxes * self._factors() + self._corner()

    def to_image(self, boxes: np.ndarray) -> np.ndarray:
        return (boxes - self._corner()) / self._factors()

    def _factors(self) -> np.ndarray:
        return np.array([self.content[1] / self.image[1], self.content[0] / self.image[0]] * 2, np.float32)

    def _corner(self) -> np.ndarray:
        return np.array([self.left, self.top] * 2, np.float32)

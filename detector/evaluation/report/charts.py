"""Line charts, for the page to draw as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from detector.core.drawing import class_colour

GREY = "#8a94a0"


@dataclass(frozen=True)
class Line:
    name: str
    xs: Sequence[float] | np.ndarray
    ys: Sequence[float] | np.ndarray
    class_id: int | None = None  # gives it that class's colour; without one it is a dashed grey guide

    @property
    def colour(self) -> str:
        if self.class_id is None:
            return GREY
        return "rgb({:.0f},{:.0f},{:.0f})".format(*np.multiply(class_colour(self.class_id), 0.75))


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: Sequence[Line]
    top: float = 1.0

    @property
    def right(self) -> float:
        right = max([1.0, *(x for line in self.lines for x in line.xs)])
        return 4 * math.ceil(right / 4) if right > 1 else right  # whole epochs at the ticks

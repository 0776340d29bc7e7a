"""Line charts, for the page to draw as SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

GREY = "#8a94a0"
COLOURS = ("#1f6fd0", "#f08000", "#1a9a3c", "#d82828", "#9050d0", "#8c564b", "#f070c0", "#18b8c8", "#b8b400", "#507080")


@dataclass(frozen=True)
class Line:
    name: str
    xs: Sequence[float] | np.ndarray
    ys: Sequence[float] | np.ndarray
    series: int | None = None  # its number among the chart's lines; without one it is a dashed grey guide

    @property
    def colour(self) -> str:
        return GREY if self.series is None else COLOURS[self.series % len(COLOURS)]

    @property
    def dashes(self) -> str:
        """Where the colours run out, dots tell the lines apart."""
        return "5 4" if self.series is None else "2 2" if self.series >= len(COLOURS) else "none"


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    lines: Sequence[Line]
    top: float = 1.0

    @property
    def ceiling(self) -> float:
        """The least height from `top` up whose quarters are round numbers."""
        unit = 4 * 10.0 ** math.floor(math.log10(max(self.top, 1e-6) / 4))
        return next(step * unit for step in (1, 1.5, 2, 2.5, 3, 4, 5, 10) if step * unit >= self.top * (1 - 1e-9))

    @property
    def right(self) -> float:
        right = max([1.0, *(x for line in self.lines for x in line.xs)])
        return 4 * math.ceil(right / 4) if right > 1 else right  # whole epochs at the ticks

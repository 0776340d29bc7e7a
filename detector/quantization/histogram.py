"""A tensor's values over many images, each weighed by how much the detections depend on it."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

# A bin is a bfloat16 number, so one pass serves any range, at under 1% error and in constant memory.
BIN_VALUES = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(torch.bfloat16).float().numpy()
CLIPPING_COST = 2.0  # clipping pushes neighbouring values the same way, so its errors add up instead of cancelling
EVEN_SHARE = 0.01  # of the weight is spread over all values: the next image will depend on others
CANDIDATES = 0.93 ** np.arange(60)


@dataclass
class Histogram:
    weights: np.ndarray = field(default_factory=lambda: np.zeros(len(BIN_VALUES), np.float32))

    def add(self, values: Tensor, importance: Tensor) -> None:
        bins = values.bfloat16().view(torch.int16).int().add_(2**15)
        self.weights += torch.bincount(
            bins, importance + EVEN_SHARE * importance.mean() + 1e-30, len(BIN_VALUES)
        ).numpy()

    def __add__(self, other: "Histogram") -> "Histogram":
        return Histogram(self.weights + other.weights)

    def extremes(self) -> tuple[float, float]:
        values, _ = self._occupied()
        return float(values.min(initial=0)), float(values.max(initial=1e-4))

    def best_range(self, limits: tuple[float, float] | None = None) -> tuple[float, float]:
        """The range, holding zero, of least weighted error from rounding and clipping together."""
        low, high = self.extremes()
        if limits:
            low, high = max(low, limits[0]), min(high, limits[1])
        lows, highs = 1.01 * low * CANDIDATES, 1.01 * high * CANDIDATES
        row, column = np.unravel_index(self.errors(lows, highs, limits).argmin(), (len(lows), len(highs)))
        return float(lows[row]), float(highs[column])

    def errors(self, lows: np.ndarray, highs: np.ndarray, limits: tuple[float, float] | None = None) -> np.ndarray:
        """(lows, highs): the expected squared change in the detections."""
        values, weights = self._occupied()
        values = values.clip(*limits) if limits else values
        below = np.maximum(lows[:, None] - values, 0) ** 2 @ weights
        above = np.maximum(values - highs[:, None], 0) ** 2 @ weights
        rounding = ((highs - lows[:, None]) / 255) ** 2 / 12 * weights[values != 0].sum()
        return rounding + CLIPPING_COST * (below[:, None] + above)

    def _occupied(self) -> tuple[np.ndarray, np.ndarray]:
        occupied = (self.weights > 0) & np.isfinite(BIN_VALUES)
        return BIN_VALUES[occupied].astype(float), self.weights[occupied].astype(float)

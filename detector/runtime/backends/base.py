"""What the predictor needs of whatever runs a network."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from detector.coding.decoding import Output
from detector.core.card import Size

SIZE_MULTIPLE = 32  # a network of free size takes sides that its coarsest stride divides


class Backend(Protocol):
    fixed_size: Size | None
    batch_size: int  # as many canvases as `run` should be given at once
    channels_last: bool

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        """The outputs, in the file's order, for (batch, height, width, 3) uint8 RGB. Safe across threads."""
        ...

    def for_two_callers(self) -> "Backend":
        """The same network, set up for two threads that both keep it busy."""
        return self


@dataclass(frozen=True)
class InputFormat:
    """The layout and number type in which a file takes pixels."""

    dtype: np.dtype
    channels_last: bool
    scale: float = 1 / 255
    zero_point: int = 0

    def encode(self, canvases: np.ndarray) -> np.ndarray:
        if not self.channels_last:
            canvases = canvases.transpose(0, 3, 1, 2)
        if self.dtype.kind == "f":
            planes = np.ascontiguousarray(canvases).astype(np.float32)
            planes *= np.float32(1 / 255)
            return planes.astype(self.dtype, copy=False)
        limits = np.iinfo(self.dtype)
        if abs(self.scale * 255 - 1) < 1e-4 and self.zero_point == limits.min:
            return np.ascontiguousarray(canvases ^ 128 if limits.min else canvases).view(self.dtype)
        table = np.round(np.arange(256) / 255 / self.scale + self.zero_point).clip(limits.min, limits.max)
        return table.astype(self.dtype).take(canvases)

"""The coders' array operations on torch tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from detector.coding.arrays import ArrayOps


class TorchOps(ArrayOps):
    def __init__(self, device: torch.device | str = "cpu") -> None:
        self.device = torch.device(device)
        self._constants: dict[tuple[object, ...], Tensor] = {}

    def constant(self, values: np.ndarray) -> Tensor:
        """Each is copied to the device once, since a copy makes the host wait."""
        key = values.tobytes(), values.shape, values.dtype
        if key not in self._constants:
            self._constants[key] = torch.as_tensor(values, device=self.device)
        return self._constants[key]

    def sigmoid(self, values: Tensor) -> Tensor:
        return values.sigmoid()

    def exp(self, values: Tensor) -> Tensor:
        return values.exp()

    def softmax(self, values: Tensor) -> Tensor:
        return values.softmax(-1)

    def concat(self, parts: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(parts), axis)

    def transpose(self, values: Tensor, axes: Sequence[int]) -> Tensor:
        return values.permute(*axes)


def as_input(canvases: np.ndarray | Tensor, device: torch.device | str = "cpu") -> Tensor:
    """(batch, height, width, 3) uint8 as a network takes it. Its memory stays channels-last."""
    pixels = (
        canvases if isinstance(canvases, Tensor) else torch.from_numpy(np.require(canvases, requirements=["C", "W"]))
    )
    return pixels.to(device).permute(0, 3, 1, 2).float().div_(255)

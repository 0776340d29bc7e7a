"""The back end that runs a network in torch."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from detector.coding.decoding import Output
from detector.core.card import Size
from detector.models.arrays import as_input
from detector.models.heads.head import Maps
from detector.runtime.backends.base import Backend

Forward = Callable[[Tensor], Maps]

BATCH_PIXELS = {"cpu": 4 * 320 * 320, "cuda": 16 * 640 * 640, "mps": 8 * 640 * 640}


class TorchBackend(Backend):
    fixed_size: Size | None = None
    channels_last = True

    def __init__(self, forward: Forward, device: torch.device, size: Size) -> None:
        self._forward = forward
        self._device = device
        self.batch_size = max(1, BATCH_PIXELS.get(device.type, 0) // (size[0] * size[1]))

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            maps = self._forward(as_input(canvases, self._device))
            return {name: Output(values.permute(0, 2, 3, 1).cpu().numpy()) for name, values in maps.items()}


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")

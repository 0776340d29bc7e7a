"""An exponential moving average of the weights, sized to the run. It is what gets validated and saved."""

from functools import partial

import torch
from pytorch_lightning.callbacks import WeightAveraging
from torch import Tensor

UPDATE_EVERY = 4  # steps; weights change little in between, and an update touches every tensor


class RunSizedAverage(WeightAveraging):
    def __init__(self, steps: int, share: float) -> None:
        """The average looks back over about this share of the steps so far."""
        super().__init__(multi_avg_fn=partial(_blend, share=share))
        self._steps = steps

    def should_update(self, step_idx: int | None = None, epoch_idx: int | None = None) -> bool:
        return step_idx is not None and (step_idx % UPDATE_EVERY == 0 or step_idx == self._steps - 1)


def _blend(averages: list[Tensor], currents: list[Tensor], updates: Tensor, share: float) -> None:
    if averages[0].is_floating_point():
        torch._foreach_lerp_(averages, currents, 1 / (1 + share * int(updates)))
    else:
        torch._foreach_copy_(averages, currents)

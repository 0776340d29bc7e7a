"""The learning rate: a linear rise over the warm-up, then a linear fall."""

import math
from typing import Any

from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from detector.training.settings import Optimisation

LAST_RATE = 0.02  # of the peak
FULL_RATE_STEPS = 250  # longer runs use a lower peak, which limits how far the pretrained weights drift


class WarmupAndDecay(LRScheduler):
    """Its only state is the step, so a resumed run may have another length or learning rate."""

    def __init__(self, optimizer: Optimizer, settings: Optimisation, steps: float, epoch_steps: int) -> None:
        if not 1 <= steps < math.inf:
            raise ValueError("The learning rate falls over the run, so the Trainer needs max_epochs or max_steps.")
        self._steps, self._epoch_steps = steps, epoch_steps
        self._warmup_steps = min(max(settings.warmup * steps, 5), 500)
        self._peak = settings.learning_rate * min(1, max(0.3, (FULL_RATE_STEPS / steps) ** 0.4))
        super().__init__(optimizer)

    def get_lr(self) -> list[float | Tensor]:
        step = self.last_epoch  # torch's name for it
        rate = self._peak * min(1, (step + 1) / self._warmup_steps) * max(LAST_RATE, 1 - step / self._steps)
        return [rate * group.get("factor", 1.0) for group in self.optimizer.param_groups]

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.last_epoch, "epoch_steps": self._epoch_steps}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """An epoch has fewer steps on more devices, and the run stays as many epochs in."""
        saved_epoch_steps = state_dict.get("epoch_steps", self._epoch_steps)
        self.last_epoch = state_dict["step"] * self._epoch_steps // saved_epoch_steps
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

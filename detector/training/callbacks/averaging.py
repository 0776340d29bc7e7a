"""An exponential moving average of the weights, sized to the run. It is what gets validated and saved."""

# Its hooks take a DetectorModule, where Lightning's take any module.
# mypy: disable-error-code="override"

import copy
from typing import TYPE_CHECKING, Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.optim.swa_utils import get_ema_multi_avg_fn

from detector.models.checkpoint import WEIGHTS_PREFIX
from detector.models.network import Network
from detector.training.callbacks.stopping import is_last_step

if TYPE_CHECKING:
    from detector.training.module import DetectorModule

UPDATE_EVERY = 4  # steps; weights change little in between, and an update touches every tensor


class RunSizedAverage(pl.Callback):
    """Its checkpoints are laid out as WeightAveraging's, which is not used because each update waits for the GPU."""

    def __init__(self, share: float) -> None:
        """The average looks back over about this share of the steps so far."""
        self.network: Network | None = None  # while fitting
        self._share = share
        self._updates = 0
        self._updated_at_step = 0
        self._averages: list[Tensor] = []
        self._currents: list[Tensor] = []

    def setup(self, trainer: pl.Trainer, module: "DetectorModule", stage: str) -> None:
        if stage == "fit":
            self.network = copy.deepcopy(module.network).requires_grad_(False).eval()
            self._updates = self._updated_at_step = 0

    def on_fit_start(self, trainer: pl.Trainer, module: "DetectorModule") -> None:
        assert self.network
        self._averages, self._currents = _floats(self.network.to(module.device)), _floats(module.network)

    def on_train_batch_end(self, trainer: pl.Trainer, module: "DetectorModule", *_: Any) -> None:
        step = trainer.global_step
        if step > self._updated_at_step and (step % UPDATE_EVERY == 1 or is_last_step(trainer)):
            blend = get_ema_multi_avg_fn(decay=1 - 1 / (1 + self._share * self._updates))
            blend(self._averages, self._currents, self._updates)
            self._updates, self._updated_at_step = self._updates + 1, step

    def on_validation_start(self, trainer: pl.Trainer, module: "DetectorModule") -> None:
        """Each process keeps BatchNorm statistics of its own, and the first one's are what is saved."""
        if self.network and trainer.world_size > 1:
            statistics = {name: buffer.cpu() for name, buffer in self.network.named_buffers()}
            self.network.load_state_dict(trainer.strategy.broadcast(statistics), strict=False)

    def on_fit_end(self, trainer: pl.Trainer, module: "DetectorModule") -> None:
        assert self.network
        module.network.load_state_dict(self.network.state_dict())
        self.network, self._averages, self._currents = None, [], []

    def on_save_checkpoint(self, trainer: pl.Trainer, module: "DetectorModule", checkpoint: dict[str, Any]) -> None:
        """The module then puts the average under `state_dict`, as it does in a checkpoint of weights alone."""
        checkpoint["current_model_state"] = checkpoint["state_dict"]
        checkpoint["averaging_state"] = {"n_averaged": torch.tensor(self._updates)}

    def on_load_checkpoint(self, trainer: pl.Trainer, module: "DetectorModule", checkpoint: dict[str, Any]) -> None:
        if self.network:
            saved = checkpoint["state_dict"]
            self.network.load_state_dict({name: saved[WEIGHTS_PREFIX + name] for name in self.network.state_dict()})
            module.load_state_dict(checkpoint["current_model_state"])
            self._updates = int(checkpoint["averaging_state"]["n_averaged"])
            self._updated_at_step = checkpoint["global_step"]


def _floats(network: Network) -> list[Tensor]:
    return [tensor for tensor in network.state_dict().values() if tensor.is_floating_point()]

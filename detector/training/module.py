"""The Lightning module: one training step, and validation through the predictor that users will run."""

import math
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor, distributed
from torch.utils.data import DataLoader

from detector.core.card import ModelCard
from detector.core.detections import Detections
from detector.core.errors import InputError, TrainingError
from detector.evaluation.metrics import EVALUATION_CONFIDENCE, Metrics, measure
from detector.models.arrays import as_input
from detector.models.checkpoint import Description, own_entry
from detector.models.heads.head import Targets
from detector.models.network import Network
from detector.models.torch_backend import Forward
from detector.quantization.inference import fastest_backend
from detector.quantization.simulation import simulate
from detector.runtime.options import PredictOptions
from detector.runtime.predictor import Frame, Predictor
from detector.training.batches import Batches, Cursor, Place, loader
from detector.training.cache import ImageCache
from detector.training.machine import release_freed_memory
from detector.training.optimizer import build_optimizer
from detector.training.recipe import Schedule
from detector.training.settings import Optimisation

DIVERGED = 1000  # times the first step's loss


@dataclass(frozen=True)
class Job:
    """All that a run needs beside its network."""

    card: ModelCard
    description: Description
    batches: Batches
    validation: ImageCache
    optimisation: Optimisation
    workers: int

    @property
    def schedule(self) -> Schedule:
        return self.batches.schedule

    def __deepcopy__(self, memo: object) -> "Job":
        return self  # the moving average copies the module, and must not copy the images


@dataclass(frozen=True)
class Validation:
    metrics: Metrics
    found: list[Detections]


class DetectorModule(pl.LightningModule):
    def __init__(self, network: Network, job: Job) -> None:
        super().__init__()
        self.network = network
        self.job = job
        self.cursor = Cursor(job.schedule.epoch_length)
        self.history: list[dict[str, float]] = []
        self.validation: Validation | None = None  # this epoch's, if it had one
        self._epoch_losses: dict[str, list[float]] = defaultdict(list)
        self._first_loss: float | None = None
        self._stand_in: Forward | None = None  # trains the network's own parameters

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return build_optimizer(self.network, self.job.optimisation)

    def train_dataloader(self) -> DataLoader:
        return loader(self.job.batches, self.cursor, self.job.workers, pin_memory=self.device.type == "cuda")

    def val_dataloader(self) -> list[int]:
        """One step on every rank, whatever its share of the images, so that none waits for another."""
        return [0]

    def on_fit_start(self) -> None:
        """Before the loader starts: CUDA cannot record while another thread pins memory."""
        size, ranges = self.job.card.image_size, self.job.description.ranges
        if ranges:
            self._stand_in = simulate(self.network, size, ranges)

    def training_step(self, batch: tuple[Tensor, Targets], batch_index: int) -> Tensor:
        pixels, targets = batch
        self._advance(batch_index)
        maps = (self._stand_in or self.network)(as_input(pixels, self.device))
        with torch.autocast(self.device.type, enabled=False):
            terms = self.job.batches.criterion.losses({name: each.float() for name, each in maps.items()}, targets)
        losses = torch.stack(list(terms.values()))
        self._record(dict(zip(terms, losses.tolist(), strict=True)))
        return losses.sum()

    def on_validation_start(self) -> None:
        release_freed_memory()

    def validation_step(self, *_: object) -> None:
        card, images = self.job.card, self.job.validation
        predictor = Predictor(fastest_backend(self.network, card.image_size, self.job.description.ranges), card)
        own = range(self.global_rank, len(images), self.trainer.world_size)
        frames = (
            images.samples[i].path
            if card.tile_scale
            else Frame(images[i], (images.samples[i].height, images.samples[i].width))
            for i in own
        )
        found = dict(
            zip(
                own,
                predictor.stream(frames, predictor.plan(PredictOptions(confidence=EVALUATION_CONFIDENCE))),
                strict=True,
            )
        )
        if self.trainer.world_size > 1:
            shares: list[Any] = [None] * self.trainer.world_size
            distributed.all_gather_object(shares, found)
            found = {index: each for share in shares for index, each in share.items()}
        ordered = [found[index] for index in range(len(images))]
        self.validation = Validation(measure(images.samples, ordered, card.class_names), ordered)

    def on_train_epoch_end(self) -> None:
        if not self._epoch_losses:  # resumed at the very end of an epoch
            return
        row = {"epoch": self.current_epoch + 1} | {
            name: sum(each) / len(each) for name, each in self._epoch_losses.items()
        }
        if self.validation:
            row |= {"map": self.validation.metrics.map, "map50": self.validation.metrics.map50}
        self.history.append(row)
        self._epoch_losses.clear()
        for logger in self.loggers:
            logger.log_metrics(row, self.global_step)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint |= own_entry(self.job.card, self.job.description)
        checkpoint["progress"] = {
            "place": list(self.cursor.place),
            "history": self.history,
            "epoch_losses": dict(self._epoch_losses),
            "first_loss": self._first_loss,
        }

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        progress = checkpoint["progress"]
        self.cursor.place = Place(*progress["place"])
        if (begun := self.cursor.place.epoch + bool(self.cursor.place.batch)) > self.job.schedule.epochs:
            raise InputError(f"This run has reached epoch {begun}, so epochs= cannot be lower.")
        self.history, self._first_loss = progress["history"], progress["first_loss"]
        self._epoch_losses.update(progress["epoch_losses"])

    def _advance(self, batch: int) -> None:
        """The rate depends on the place alone, so a run can be resumed or extended with no scheduler to restore."""
        epoch, schedule = self.current_epoch, self.job.schedule
        rate = self.job.optimisation.learning_rate * schedule.rate_factor(epoch, batch)
        for group in self.trainer.optimizers[0].param_groups:
            group["lr"] = rate * group["factor"]
        is_last = batch + 1 == self.trainer.num_training_batches
        self.cursor.place = Place(epoch + 1, 0) if is_last else Place(epoch, batch + 1)
        self.validation = None
        due = schedule.validates(epoch) or self.global_step + 1 == self.trainer.max_steps
        self.trainer.check_val_every_n_epoch = 1 if due else epoch + 2

    def _record(self, terms: dict[str, float]) -> None:
        loss = sum(terms.values())
        self._first_loss = self._first_loss or max(loss, 1.0)
        if not math.isfinite(loss) or loss > DIVERGED * self._first_loss:
            listed = ", ".join(f"{name} {value:.3g}" for name, value in terms.items())
            raise TrainingError(
                f"The loss diverged in epoch {self.current_epoch + 1} ({listed}). The usual cause is too high an "
                f"optimizer.learning_rate (now {self.job.optimisation.learning_rate:g})."
            )
        for name, value in {"loss": loss, **{f"{name}_loss": value for name, value in terms.items()}}.items():
            self._epoch_losses[name].append(value)

"""The Lightning module: one training step, and validation through the predictor that users will run."""

import math
from collections.abc import Sequence
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor, distributed

from detector.core.card import ModelCard
from detector.core.detections import Detections
from detector.core.errors import TrainingError
from detector.datasets.dataset import Sample
from detector.evaluation.metrics import EVALUATION_CONFIDENCE
from detector.models.arrays import as_input
from detector.models.checkpoint import WEIGHTS_PREFIX, Description, own_entry
from detector.models.criteria.criterion import Criterion, Maps
from detector.models.network import Network
from detector.models.torch_backend import Forward
from detector.quantization.inference import network_backend
from detector.quantization.simulation import simulate
from detector.runtime.options import PredictOptions
from detector.runtime.predictor import Predictor
from detector.training.callbacks.averaging import RunSizedAverage
from detector.training.cuda_graph import CapturedStep, can_capture
from detector.training.data.batches import Batch
from detector.training.data.datamodule import ValidationImage
from detector.training.history import History, Validation
from detector.training.optimization.optimizer import build_optimizer
from detector.training.optimization.scheduler import WarmupAndDecay
from detector.training.resuming import bring_up_to_date
from detector.training.settings import Optimisation
from detector.training.teacher import Teacher

READ_LOSSES_EVERY = 16  # batches


class DetectorModule(pl.LightningModule):
    """A network with its criterion, optimiser and weight average. Get one, with its data, from `detector.lightning`.

    It logs `train/loss` and each of its terms, as means over the epoch so far, and `val/map` and `val/map50`.
    Every checkpoint that Lightning writes of it opens as a model, in `detector.load` and `detector.export`.

    Example:
        module, data = detector.lightning(data="my-dataset", backbone="resnet18")
        pytorch_lightning.Trainer(max_epochs=20).fit(module, data)
    """

    def __init__(
        self,
        network: Network,
        criterion: Criterion,
        card: ModelCard,
        description: Description,
        optimisation: Optimisation,
        cuda_graph: bool = False,
        teacher: Teacher | None = None,
        trains_branch: bool = False,
    ) -> None:
        """With `trains_branch`, the criterion and the training labels are for the network's newest branch."""
        super().__init__()
        self.network = network
        self.criterion = criterion
        self.card = card
        self.description = description
        self.optimisation = optimisation
        self.cuda_graph = cuda_graph
        self.teacher = teacher
        self.trains_branch = trains_branch
        self.history = History()
        self.validation: Validation | None = None  # this epoch's, if it has had one
        self._average = RunSizedAverage(optimisation.ema)
        self._as_int8: Forward | None = None  # in quantisation-aware training
        self._captured: CapturedStep | None = None
        self._predictor: Predictor | None = None
        self._found: dict[int, tuple[Sample, Detections]] = {}

    @property
    def averaged_network(self) -> Network:
        """What is validated and saved. When fitting ends, `network` takes these weights."""
        return self._average.network or self.network

    def forward(self, images: Tensor) -> Maps:
        """The raw maps of RGB images in 0..1, of shape (batch, 3, height, width)."""
        return (self._as_int8 or self.network)(images)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms whose sum is minimised. Override this to add one."""
        images = as_input(batch.pixels, self.device)
        maps = self.network.newest_maps(images) if self.trains_branch else self(images)
        with torch.autocast(self.device.type, enabled=False):
            maps = {name: each.float() for name, each in maps.items()}
            terms = self.criterion(maps, batch.labels)
            if self.teacher:
                terms |= self.teacher.losses(batch.pixels, maps, self.criterion)
            return terms

    def configure_callbacks(self) -> pl.Callback:
        return self._average

    def configure_optimizers(self) -> OptimizerLRSchedulerConfig:
        trainer, optimizer = self.trainer, build_optimizer(self.network, self.optimisation)
        trainer.fit_loop.setup_data()  # with max_steps alone, the batches would not have been counted yet
        epoch_steps = math.ceil(trainer.num_training_batches / trainer.accumulate_grad_batches)
        scheduler = WarmupAndDecay(optimizer, self.optimisation, trainer.estimated_stepping_batches, epoch_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_start(self) -> None:
        if self.description.ranges:
            self._as_int8 = simulate(self.network, self.card.image_size, self.description.ranges)
        if self.cuda_graph and can_capture(self, DetectorModule):
            self._captured = CapturedStep(self)

    def on_train_epoch_start(self) -> None:
        self.validation = None
        if self._captured and not can_capture(self, DetectorModule):  # as GradientAccumulationScheduler may decide
            self._captured = None
        elif self._captured:
            self._captured.forget_if_changed()

    def training_step(self, batch: Batch, batch_index: int) -> Tensor:
        names, terms = self._captured(batch) if self._captured else self.stacked_losses(batch)
        self.history.note(names, terms)
        if batch_index % READ_LOSSES_EVERY == 0 or self.trainer.is_last_batch:
            self._read_losses()
            self._log_losses(logger=False)
        return terms.sum()

    def stacked_losses(self, batch: Batch) -> tuple[Sequence[str], Tensor]:
        terms = self.losses(batch)
        return list(terms), torch.stack(list(terms.values()))

    def backward(self, loss: Tensor, *arguments: Any, **keywords: Any) -> None:
        if not self._captured:  # a captured step has run its own backward pass and optimiser
            super().backward(loss, *arguments, **keywords)

    def optimizer_step(self, epoch: int, batch_idx: int, optimizer: Any, optimizer_closure: Any = None) -> None:
        if self._captured:
            optimizer_closure()
        else:
            super().optimizer_step(epoch, batch_idx, optimizer, optimizer_closure)

    def on_train_epoch_end(self) -> None:
        self._read_losses()
        self._log_losses(sync_dist=True, prog_bar=True)
        self.history.end_epoch(self.current_epoch + 1, self.validation)

    def on_train_end(self) -> None:
        self._as_int8 = self._captured = None

    def on_validation_epoch_start(self) -> None:
        self._require_no_divergence()
        backend = network_backend(self.averaged_network, self.card.image_size, self.description.ranges)
        self._predictor, self._found = Predictor(backend, self.card), {}

    def validation_step(self, batch: list[ValidationImage], batch_index: int) -> None:
        assert self._predictor
        plan = self._predictor.plan(PredictOptions(confidence=EVALUATION_CONFIDENCE))
        found = self._predictor.stream([image.source for image in batch], plan)
        self._found |= {image.number: (image.sample, each) for image, each in zip(batch, found, strict=True)}

    def on_validation_epoch_end(self) -> None:
        shares: list[Any] = [self._found] * self.trainer.world_size
        if len(shares) > 1:
            distributed.all_gather_object(shares, self._found)
        by_number = {number: each for share in shares for number, each in share.items()}  # the sampler repeats a few
        samples, found = zip(*(by_number[number] for number in sorted(by_number)), strict=True)
        self.validation, self._predictor = Validation.of(samples, found, self.card.class_names), None
        metrics = self.validation.metrics
        self.log_dict({"val/map": metrics.map, "val/map50": metrics.map50}, sync_dist=True, prog_bar=True)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._require_no_divergence()  # or the last good weights would be lost
        checkpoint["state_dict"] = checkpoint["state_dict"] | self.averaged_network.state_dict(prefix=WEIGHTS_PREFIX)
        checkpoint |= own_entry(self.card, self.description) | {"progress": self.history.state_dict()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        bring_up_to_date(checkpoint)
        self.history.load_state_dict(checkpoint["progress"])

    def _log_losses(self, **options: Any) -> None:
        self.log_dict({f"train/{name}": mean for name, mean in self.history.epoch_means().items()}, **options)

    def _read_losses(self) -> None:
        if terms := self.history.read(self.trainer.strategy.reduce):
            raise self._diverged(", ".join(f"{name} {value:.3g}" for name, value in terms.items()))

    def _require_no_divergence(self) -> None:
        self._read_losses()
        sums = torch.stack([tensor.sum().float() for tensor in self.network.state_dict().values()])
        if self.trainer.strategy.reduce_boolean_decision(not sums.isfinite().all(), all=False):
            raise self._diverged("the weights are no longer finite")

    def _diverged(self, evidence: str) -> TrainingError:
        return TrainingError(
            f"The loss diverged in epoch {self.current_epoch + 1} ({evidence}). The usual cause is too high an "
            f"optimizer.learning_rate (now {self.optimisation.learning_rate:g})."
        )

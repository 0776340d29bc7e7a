"""When a run writes its files, so that a kill at any moment loses little and breaks nothing."""

# Its hooks take a DetectorModule, where Lightning's take any module.
# mypy: disable-error-code="override"

import time
from typing import Any

import pytorch_lightning as pl
import torch

from detector.core.errors import DetectorError
from detector.evaluation.metrics import show_parts
from detector.training.callbacks.stopping import StopSignal
from detector.training.data.datamodule import DetectorDataModule
from detector.training.finishing import finish_best
from detector.training.folder import RunFolder
from detector.training.history import Validation
from detector.training.module import DetectorModule
from detector.training.report import run_report

SAVING_SHARE = 0.03  # of the run's time: with very short epochs, not every one is saved
LONGEST_UNSAVED = 120  # seconds, within a long epoch


class Interrupted(DetectorError):
    exit_status = 130


class Saver(pl.callbacks.Checkpoint):
    """Every process takes part in each decision, and the first alone writes."""

    def __init__(self, folder: RunFolder, data: DetectorDataModule, stop_signal: StopSignal, calibrates: bool) -> None:
        self._folder = folder
        self._data = data
        self._stop_signal = stop_signal
        self._calibrates = calibrates
        self._best_map = -1.0
        self._best_epoch = 0
        self._best: Validation | None = None  # None if the best epoch came before a resume
        self._saved_at = self._saving_took = 0.0

    def state_dict(self) -> dict[str, Any]:
        return {"best_map": self._best_map, "best_epoch": self._best_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._folder.best.exists():
            self._best_map, self._best_epoch = state_dict["best_map"], state_dict["best_epoch"]

    def on_train_start(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        self._saved_at = time.monotonic()
        if trainer.is_global_zero:
            self._folder.write_settings()

    def on_train_batch_end(self, trainer: pl.Trainer, module: DetectorModule, *_: Any) -> None:
        has_gradients_to_apply = self._data.place.batch % trainer.accumulate_grad_batches
        if self._is_mid_epoch and (trainer.should_stop or not has_gradients_to_apply):
            overdue = time.monotonic() - self._saved_at > LONGEST_UNSAVED
            self._save_last_if(overdue or trainer.should_stop, trainer, module)

    def on_validation_end(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        assert module.validation
        if module.validation.metrics.map >= self._best_map:
            self._best, self._best_map = module.validation, module.validation.metrics.map
            self._best_epoch = trainer.current_epoch + 1
            self._save_best(trainer, module)
        if self._is_mid_epoch:
            self._save_last_if(True, trainer, module)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        if trainer.is_global_zero:
            self._folder.write_metrics(module.history.rows)
        if not (self._is_mid_epoch and trainer.should_stop):  # or a resume would skip the rest of this epoch
            affordable = self._saving_took <= SAVING_SHARE * (time.monotonic() - self._saved_at)
            self._save_last_if(affordable or module.validation is not None or trainer.should_stop, trainer, module)

    def on_fit_end(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        if not trainer.is_global_zero:
            return
        if not self._best_epoch:  # nothing was validated
            self._save_best(trainer, module)
        best = finish_best(self._folder, self._data, self._best, trainer.strategy.root_device, self._calibrates)
        show_parts(best)
        title, epoch = self._folder.path.resolve().name, self._best_epoch or trainer.current_epoch
        self._folder.write_report(run_report(title, module.card, self._data.batches, module.history.rows, best, epoch))
        # These are all that comes back from a process that Lightning forked or spawned.
        scores = {"best/map": best.map, "best/map50": best.map50}
        trainer.callback_metrics.update({key: torch.tensor(each, dtype=torch.float64) for key, each in scores.items()})

    @property
    def _is_mid_epoch(self) -> bool:
        return self._data.place.batch > 0

    def _save_best(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        if trainer.is_global_zero:
            self._folder.write_best(module.card, module.description, module.averaged_network)

    def _save_last_if(self, due: bool, trainer: pl.Trainer, module: DetectorModule) -> None:
        if not _in_any_process(trainer, due or self._stop_signal.received):
            return
        started = time.monotonic()
        self._folder.write_last(trainer)
        self._saved_at = time.monotonic()
        self._saving_took = self._saved_at - started
        if _in_any_process(trainer, self._stop_signal.received):
            if not self._best_epoch:
                self._save_best(trainer, module)
            trainer.strategy.barrier()  # the first process to raise may get the others killed
            raise Interrupted(f"Stopped in epoch {trainer.current_epoch + 1}.")


def _in_any_process(trainer: pl.Trainer, decision: bool) -> bool:
    return trainer.strategy.reduce_boolean_decision(decision, all=False)

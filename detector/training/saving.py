"""best.ckpt, last.ckpt and metrics.csv, written so that a kill at any moment loses little and breaks nothing."""

import csv
import signal
import threading
import time
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch

from detector.core.errors import DetectorError
from detector.core.files import atomic
from detector.models.checkpoint import write_checkpoint
from detector.training.module import DetectorModule, Validation

BEST, LAST, METRICS = "best.ckpt", "last.ckpt", "metrics.csv"
SAVING_SHARE = 0.03  # of the run's time: with very short epochs, not every one is saved
LONGEST_UNSAVED = 120  # seconds, within a long epoch


class Interrupted(DetectorError):
    exit_status = 130


class Saver(pl.callbacks.Checkpoint):
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.best_map = -1.0
        self.best_epoch = 0
        self.best: Validation | None = None  # None if the best epoch came before a resume
        self._interrupted = False
        self._saved_at = time.monotonic()
        self._saving_took = 0.0
        self._handler: Any = None

    def state_dict(self) -> dict[str, Any]:
        return {"best_map": self.best_map, "best_epoch": self.best_epoch}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.best_map, self.best_epoch = state_dict["best_map"], state_dict["best_epoch"]

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        if threading.current_thread() is threading.main_thread():
            self._handler = signal.signal(signal.SIGINT, self._note_interrupt)

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        if module.cursor.place.batch == 0:  # the epoch's own end comes next
            return
        overdue = time.monotonic() - self._saved_at > LONGEST_UNSAVED
        if _any_rank(trainer, overdue or self._stopping(trainer)):
            self._save_last(trainer, module)

    def on_validation_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        """Here the module still holds the averaged weights."""
        if module.validation.metrics.map >= self.best_map and _is_finite(module):
            self.best, self.best_map = module.validation, module.validation.metrics.map
            self.best_epoch = trainer.current_epoch + 1
            self._save_best(trainer, module)

    def on_train_epoch_end(self, trainer: pl.Trainer, module: Any) -> None:
        if trainer.is_global_zero:
            _write_history(self.folder / METRICS, module.history)
        affordable = self._saving_took <= SAVING_SHARE * (time.monotonic() - self._saved_at)
        if _any_rank(
            trainer,
            affordable or module.validation is not None or trainer.should_stop or self._stopping(trainer),
        ):
            self._save_last(trainer, module)

    def on_train_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._restore_handler()
        if not self.best_epoch:  # stopped early by a trainer key, before any validation
            self._save_best(trainer, module)

    def on_exception(self, trainer: pl.Trainer, module: Any, exception: BaseException) -> None:
        self._restore_handler()

    def _save_best(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        if trainer.is_global_zero:
            write_checkpoint(self.folder / BEST, module.job.card, module.job.description, module.network)

    def _save_last(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        started = time.monotonic()
        if not _any_rank(trainer, not _is_finite(module)):  # or the last good weights would be lost
            if trainer.is_global_zero:
                with atomic(self.folder / LAST) as draft:
                    trainer.save_checkpoint(draft, weights_only=False)
            else:
                trainer.save_checkpoint(LAST, weights_only=False)  # writes nothing, but rank 0 waits for it
        self._saved_at = time.monotonic()
        self._saving_took = self._saved_at - started
        if _any_rank(trainer, self._stopping(trainer)):
            if not self.best_epoch:
                self._save_best(trainer, module)
            raise Interrupted(f"Stopped in epoch {trainer.current_epoch + 1}.")

    def _stopping(self, trainer: pl.Trainer) -> bool:
        return self._interrupted or trainer.received_sigterm

    def _note_interrupt(self, *_: object) -> None:
        """The first Ctrl-C finishes the step and saves. A second one does not wait."""
        self._interrupted = True
        self._restore_handler()

    def _restore_handler(self) -> None:
        if self._handler is not None:
            signal.signal(signal.SIGINT, self._handler)
            self._handler = None


def _any_rank(trainer: pl.Trainer, decision: bool) -> bool:
    return trainer.strategy.reduce_boolean_decision(decision, all=False)


def _is_finite(module: DetectorModule) -> bool:
    return bool(torch.stack([tensor.sum().float() for tensor in module.state_dict().values()]).isfinite().all())


def _write_history(path: Path, history: list[dict[str, float]]) -> None:
    columns = dict.fromkeys([*(name for row in history for name in row), "map", "map50"])
    with atomic(path) as draft, draft.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(columns))
        writer.writeheader()
        writer.writerows({name: round(value, 6) for name, value in row.items()} for row in history)

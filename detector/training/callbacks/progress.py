"""A progress bar over the whole run, and a line for each epoch."""

# Its hooks take a DetectorModule, where Lightning's take any module.
# mypy: disable-error-code="override"

import time
from typing import Any

import pytorch_lightning as pl

from detector.core.console import progress_bar, say
from detector.training.module import DetectorModule
from detector.training.recipe import Schedule


class Progress(pl.Callback):
    def __init__(self, schedule: Schedule, shows_bar: bool) -> None:
        self._schedule = schedule
        self._shows_bar = shows_bar
        self._bar: Any = None

    def on_train_start(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        self._started, self._rows_shown = time.monotonic(), len(module.history.rows)
        if self._shows_bar and trainer.is_global_zero:
            self._bar = progress_bar()
            self._task = self._bar.add_task("Training", total=self._schedule.steps)
            self._bar.start()

    def on_train_epoch_start(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        self._show_rows(trainer, module)

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, outputs: Any, batch: Any, batch_index: int) -> None:
        if self._bar:
            done = trainer.current_epoch * self._schedule.epoch_length + batch_index + 1
            self._bar.update(self._task, completed=done)

    def on_train_end(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        self._show_rows(trainer, module)
        self._remove_bar()

    def on_exception(self, trainer: pl.Trainer, module: DetectorModule, exception: BaseException) -> None:
        self._remove_bar()

    def _remove_bar(self) -> None:
        if self._bar:
            self._bar.stop()

    def _show_rows(self, trainer: pl.Trainer, module: DetectorModule) -> None:
        epochs, rows = self._schedule.epochs, module.history.rows
        for row in rows[self._rows_shown :] if trainer.is_global_zero else ():
            scores = f"  mAP50-95 {row['map']:.3f}  mAP50 {row['map50']:.3f}" if "map" in row else ""
            elapsed = time.monotonic() - self._started
            say(f"Epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  {elapsed:4.0f} s  loss {row['loss']:.3f}{scores}")
        self._rows_shown = len(rows)

"""A progress bar over the whole run, and a line for each epoch."""

import time
from typing import Any

import pytorch_lightning as pl

from detector.core.console import progress_bar, say


class Progress(pl.Callback):
    def __init__(self) -> None:
        self._bar = progress_bar()
        self._task = self._bar.add_task("Training")
        self._started = time.monotonic()
        self._rows_shown = 0

    def on_train_start(self, trainer: pl.Trainer, module: Any) -> None:
        self._rows_shown = len(module.history)
        self._bar.start()

    def on_train_batch_end(self, trainer: pl.Trainer, module: Any, *_: Any) -> None:
        self._show_rows(module)
        (epoch, batch), schedule = module.cursor.place, module.job.schedule
        self._bar.update(self._task, completed=epoch * schedule.epoch_length + batch, total=schedule.steps)

    def on_train_end(self, trainer: pl.Trainer, module: Any) -> None:
        self._show_rows(module)
        self._bar.stop()

    def on_exception(self, trainer: pl.Trainer, module: Any, exception: BaseException) -> None:
        self._bar.stop()

    def _show_rows(self, module: Any) -> None:
        epochs = module.job.schedule.epochs
        for row in module.history[self._rows_shown :]:
            scores = f"  mAP50-95 {row['map']:.3f}  mAP50 {row['map50']:.3f}" if "map" in row else ""
            elapsed = time.monotonic() - self._started
            say(f"Epoch {row['epoch']:>{len(str(epochs))}}/{epochs}  {elapsed:4.0f} s  loss {row['loss']:.3f}{scores}")
        self._rows_shown = len(module.history)

"""Tuning the process that trains, for as long as it does."""

from contextlib import ExitStack
from typing import Any

import pytorch_lightning as pl

from detector.training.crowding import Turns, spinning_cut_when_crowded
from detector.training.process import freed_memory_kept, release_freed_memory


class ProcessTuning(pl.Callback):
    def __init__(self) -> None:
        self._undo = ExitStack()
        self._turns: Turns | None = None

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._undo.enter_context(freed_memory_kept())
        if module.device.type == "cpu":
            self._undo.enter_context(spinning_cut_when_crowded())
            if trainer.world_size == 1 and Turns.are_needed():  # one run's processes must step together
                self._turns = Turns()
                self._undo.callback(self._turns.give_way)

    def on_train_batch_start(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        if self._turns:
            self._turns.wait()

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        release_freed_memory()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        release_freed_memory()

    def on_validation_batch_start(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        self.on_train_batch_start(trainer, module)

    def teardown(self, trainer: pl.Trainer, module: pl.LightningModule, stage: str) -> None:
        """Not as soon as training ends, since the best checkpoint is then run once more."""
        self._undo.close()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, exception: BaseException) -> None:
        self._undo.close()

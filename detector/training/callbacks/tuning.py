"""Tuning the process that trains, for as long as it does."""

from contextlib import ExitStack

import pytorch_lightning as pl

from detector.training.crowding import cores_shared
from detector.training.process import freed_memory_kept, release_freed_memory


class ProcessTuning(pl.Callback):
    def __init__(self) -> None:
        self._undo = ExitStack()

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._undo.enter_context(freed_memory_kept())
        self._undo.enter_context(cores_shared())

    def on_validation_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        release_freed_memory()

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self._undo.close()

    def on_exception(self, trainer: pl.Trainer, module: pl.LightningModule, exception: BaseException) -> None:
        self._undo.close()

"""The ways in which a run ends: at its last step, for want of progress, or on a signal."""

import signal
import threading
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import EarlyStopping

from detector.core.console import say

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def is_last_step(trainer: pl.Trainer) -> bool:
    ends_last_epoch = trainer.is_last_batch and trainer.current_epoch + 1 == trainer.max_epochs
    return ends_last_epoch or trainer.global_step == trainer.max_steps


class ValidatedEnd(pl.Callback):
    """Lightning validates a run that is told to stop, so this has the end validated whatever the interval."""

    def __init__(self, max_steps: int | None) -> None:
        """Given to the Trainer, `max_steps` would shorten the schedule, and make a resume skip an epoch."""
        self._max_steps = max_steps

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        trainer.should_stop |= self._is_out_of_steps(trainer)

    def on_train_batch_end(self, trainer: pl.Trainer, module: pl.LightningModule, *_: Any) -> None:
        trainer.should_stop |= is_last_step(trainer) or self._is_out_of_steps(trainer)

    def _is_out_of_steps(self, trainer: pl.Trainer) -> bool:
        return self._max_steps is not None and 0 <= self._max_steps <= trainer.global_step


class Patience(EarlyStopping):
    def __init__(self, validations: int) -> None:
        super().__init__("val/map", mode="max", patience=validations, check_on_train_epoch_end=False)

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict | {"patience": self.patience})  # a resumed run may change it

    def on_train_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if self.wait_count >= self.patience and trainer.current_epoch != trainer.max_epochs and trainer.is_global_zero:
            say(f"Stopped after epoch {trainer.current_epoch}, because mAP50-95 had stopped rising (patience=).")


class StopSignal(pl.Callback):
    """Notes Ctrl-C and SIGTERM, so that the run can finish its step and save. A second Ctrl-C does not wait.

    It displaces Lightning's SIGTERM handler, which talks to the other processes in the middle of their step.
    Lightning puts the caller's handlers back when the run ends.
    """

    received = False

    def on_train_start(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._note)

    def _note(self, number: int, _: object) -> None:
        self.received = True
        if number == signal.SIGINT:
            signal.signal(signal.SIGINT, signal.default_int_handler)

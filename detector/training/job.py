"""What each of a run's processes does: build a Trainer, and fit."""

import math
import re
import signal
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.callbacks import DeviceStatsMonitor, LearningRateMonitor, ProgressBar
from torch.multiprocessing import ProcessRaisedException

from detector.core.errors import InputError, TrainingError
from detector.training.callbacks.progress import Progress
from detector.training.callbacks.saving import Interrupted, Saver
from detector.training.callbacks.stopping import STOP_SIGNALS, Patience, StopSignal, ValidatedEnd
from detector.training.callbacks.tuning import ProcessTuning
from detector.training.data.datamodule import DetectorDataModule
from detector.training.folder import RunFolder
from detector.training.forking import stop_worker_threads
from detector.training.module import DetectorModule
from detector.training.settings import TrainSettings
from detector.training.trainer import Devices, build_logger, on_own_processes

# Lightning's advice about what the run does on purpose.
EXPECTED_WARNINGS = (
    r".*does not have many workers",
    r"Found \d+ module\(s\) in eval mode",
    r"You're resuming from a checkpoint that ended before the epoch ended",
    r"The number of training batches .* is smaller than the logging interval",
    r"When using `Trainer\(accumulate_grad_batches != 1\)` and overriding",
    r"GPU available but not used",
    r"Be aware that when using `ckpt_path`",
    r".*isinstance\(treespec, LeafSpec\)",
)


@dataclass(frozen=True)
class Job:
    module: DetectorModule
    data: DetectorDataModule
    settings: TrainSettings
    devices: Devices
    folder: RunFolder
    resumes: bool

    def run(self) -> dict[str, float]:
        """Returns the last value of each logged metric, and `best/map` and `best/map50` in the first process."""
        with warnings.catch_warnings():
            for message in EXPECTED_WARNINGS:
                warnings.filterwarnings("ignore", message)
            trainer, last = pl.Trainer(**self._trainer_keys()), self.folder.last if self.resumes else None
            if self.devices.forks_or_spawns:
                stop_worker_threads()
                with _signals_passed_on(trainer), _own_errors_unwrapped():
                    trainer.fit(self.module, self.data, ckpt_path=last, weights_only=True)
            else:
                trainer.fit(self.module, self.data, ckpt_path=last, weights_only=True)
        return {name: float(value) for name, value in trainer.callback_metrics.items()}

    def _trainer_keys(self) -> dict[str, Any]:
        settings, schedule = self.settings, self.data.schedule
        keys = {key: value for key, value in settings.trainer.items() if value is not None}
        keys.pop("limit_train_batches", None)  # it is in the schedule
        if "min_epochs" in keys:  # or the last step could not ask for its validation
            keys["min_epochs"] = min(keys["min_epochs"], schedule.epochs - 1)

        stop_signal = StopSignal()
        has_own_bar = any(isinstance(each, ProgressBar) for each in settings.callbacks)
        callbacks = [
            ProcessTuning(),
            stop_signal,
            ValidatedEnd(keys.pop("max_steps", None)),
            Progress(schedule, shows_bar=keys.get("enable_progress_bar", True) and not has_own_bar),
            *([Patience(math.ceil(settings.patience / schedule.validate_every))] if settings.patience else []),
            *settings.callbacks,
            Saver(self.folder, self.data, stop_signal, settings.calibrate_scores),
        ]
        needs_logger = any(isinstance(each, LearningRateMonitor | DeviceStatsMonitor) for each in callbacks)
        logger = settings.logger or ("csv" if needs_logger else None)
        return (keys if self.devices.started_for_us else on_own_processes(keys)) | {
            "max_epochs": schedule.epochs,
            "precision": self.devices.precision,
            "check_val_every_n_epoch": None,  # counted in batches, a validation can also fall on the last one
            "val_check_interval": schedule.validate_every * schedule.epoch_length,
            "num_sanity_val_steps": 0,
            "callbacks": callbacks,
            "logger": build_logger(logger, settings.logger_options, self.folder.path) if logger else False,
            "default_root_dir": self.folder.path,
            "enable_progress_bar": has_own_bar,
            "enable_model_summary": False,
        }


@contextmanager
def _signals_passed_on(trainer: pl.Trainer) -> Iterator[None]:
    """To the processes that train, each of which then saves and stops."""
    launcher, is_main = trainer.strategy.launcher, threading.current_thread() is threading.main_thread()
    assert launcher
    numbers = STOP_SIGNALS if is_main else ()
    handlers = {number: signal.signal(number, lambda *_: launcher.kill(signal.SIGTERM)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def _own_errors_unwrapped() -> Iterator[None]:
    """torch hands on a child's error as the text of its traceback."""
    try:
        yield
    except ProcessRaisedException as error:
        for kind in (Interrupted, TrainingError, InputError):
            if found := re.search(rf"^{kind.__module__}\.{kind.__name__}: (.*)", str(error), re.M | re.S):
                raise kind(found[1].strip()) from None
        raise

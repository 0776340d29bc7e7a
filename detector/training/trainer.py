"""Lightning's Trainer, set up from the `trainer.*` and `logger` keys."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning import loggers
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from detector.core.errors import InputError, first_line, require_choice
from detector.training import machine
from detector.training.settings import TrainSettings

# The run does these itself.
FIXED = {
    "logger": False,
    "callbacks": None,
    "enable_checkpointing": False,
    "enable_model_summary": False,
    "num_sanity_val_steps": 0,
    "use_distributed_sampler": False,
    "check_val_every_n_epoch": 1,
    "val_check_interval": None,
}
LOGGERS = {name.lower().removesuffix("logger"): name for name in loggers.__all__ if name != "Logger"}


def build_trainer(settings: TrainSettings) -> pl.Trainer:
    keys = dict(settings.trainer)
    for key in keys:
        require_choice("trainer key", key, sorted(set(inspect.signature(pl.Trainer).parameters) - set(FIXED)))
    if settings.logger:
        require_choice("logger", settings.logger, LOGGERS)
    precision = "32-true" if settings.qat else machine.best_precision(machine.device_type(keys["accelerator"]))
    keys |= {"precision": keys["precision"] or precision, "enable_progress_bar": False}
    try:
        return pl.Trainer(**keys, **FIXED)  # type: ignore[arg-type]
    except (MisconfigurationException, ValueError, TypeError) as error:
        raise InputError(f"Lightning refuses the trainer keys: {first_line(error)}") from None


def build_logger(name: str, options: Mapping[str, Any], folder: Path) -> loggers.Logger:
    kind = getattr(loggers, LOGGERS[name])
    place = {"save_dir": folder / "logs"} if "save_dir" in inspect.signature(kind).parameters else {}
    try:
        return kind(**{**place, **options})
    except (ImportError, TypeError) as error:
        raise InputError(f"Cannot start logger={name}: {first_line(error)}") from None

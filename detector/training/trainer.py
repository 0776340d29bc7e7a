"""The `trainer.*` and `logger` keys: which are accepted, and the devices that they ask for."""

import copy
import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning import loggers
from pytorch_lightning.plugins import environments
from pytorch_lightning.utilities.exceptions import MisconfigurationException

from detector.core.errors import InputError, first_line, require_choice
from detector.training import machine
from detector.training.settings import TrainSettings

LOGGERS = {name.lower().removesuffix("logger"): name for name in loggers.__all__ if name != "Logger"}
PRECISIONS = ("32-true", "bf16-mixed", "16-mixed")
# What to do in place of each of Lightning's arguments that the run sets itself or never comes to use.
REFUSED = {
    "logger": "Use logger=.",
    "callbacks": "Use callbacks=.",
    "max_epochs": "Use epochs=.",
    "default_root_dir": "Use out=.",
    **dict.fromkeys(("check_val_every_n_epoch", "val_check_interval"), "Use validate_every=."),
    **dict.fromkeys(("enable_checkpointing", "model_registry"), "A run saves itself. For more, use callbacks=."),
    **dict.fromkeys(("fast_dev_run", "overfit_batches"), "For a short trial, use trainer.max_steps=."),
    **dict.fromkeys(
        ("barebones", "enable_model_summary", "num_sanity_val_steps", "use_distributed_sampler"),
        "For that, give detector.lightning() to a Trainer of your own.",
    ),
    **dict.fromkeys(("limit_test_batches", "limit_predict_batches", "inference_mode"), "A run only fits."),
}


@dataclass(frozen=True)
class Devices:
    """Where a run will train. This is known before any process is launched, and without starting CUDA."""

    type: str
    per_machine: int
    processes: int
    precision: str
    is_first: bool  # False in the other processes that torchrun or srun started, and on the other machines
    forks_or_spawns: bool  # Lightning then trains in new processes, and this one waits
    started_for_us: bool  # by torchrun, srun or the like


def find_devices(settings: TrainSettings) -> Devices:
    """Lightning alone knows what its keys mean, so a Trainer that is never run is asked."""
    for key in settings.trainer:
        if key in REFUSED:
            raise InputError(f"train does not take trainer.{key}. {REFUSED[key]}")
        require_choice("trainer key", key, sorted(set(inspect.signature(pl.Trainer).parameters) - set(REFUSED)))
    keys = {key: value for key, value in settings.trainer.items() if value is not None}
    trainer = _trial(on_own_processes(keys))
    started_for_us = trainer.world_size > 1 and _was_started_as_one_of(trainer.world_size)
    if started_for_us:
        trainer = _trial(keys)

    device, launcher = trainer.strategy.root_device.type, trainer.strategy.launcher
    will_fork = bool(launcher and launcher.is_interactive_compatible)
    if "precision" in keys:
        require_choice("trainer.precision", precision := str(trainer.precision), PRECISIONS)
    else:
        precision = "32-true" if settings.qat else machine.best_precision(device, will_fork)
    return Devices(
        device,
        trainer.num_devices,
        trainer.world_size,
        precision,
        trainer.is_global_zero,
        forks_or_spawns=launcher is not None and not hasattr(launcher, "cluster_environment"),
        started_for_us=started_for_us,
    )


def on_own_processes(keys: Mapping[str, Any]) -> dict[str, Any]:
    """The keys, made to disregard a cluster's variables. A job's shell has those too, whatever it goes on to run."""
    given = keys.get("plugins") or []
    plugins = given if isinstance(given, list) else [given]
    if any(isinstance(each, environments.ClusterEnvironment) for each in plugins):
        return dict(keys)
    return {**keys, "plugins": [*plugins, environments.LightningEnvironment()]}


def _was_started_as_one_of(processes: int) -> bool:
    if environments.SLURMEnvironment.detect() and not environments.TorchElasticEnvironment.detect():
        return "SLURM_STEP_ID" in os.environ and os.environ["SLURM_NTASKS"] == str(processes)
    return "LOCAL_RANK" in os.environ or environments.LSFEnvironment.detect() or environments.MPIEnvironment.detect()


def _trial(keys: Mapping[str, Any]) -> pl.Trainer:
    quiet: dict[str, Any] = dict.fromkeys(
        ("logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"), False
    )
    try:
        trainer = pl.Trainer(**copy.deepcopy(dict(keys)) | quiet)
        if environment := getattr(trainer.strategy, "cluster_environment", None):
            environment.validate_settings(trainer.num_devices, trainer.num_nodes)
    except (MisconfigurationException, ValueError, TypeError, RuntimeError, AttributeError, ImportError) as error:
        raise InputError(f"Lightning refuses the trainer keys: {first_line(error)}") from None
    return trainer


def build_logger(name: str, options: Mapping[str, Any], folder: Path) -> loggers.Logger:
    require_choice("logger", name, LOGGERS)
    kind = getattr(loggers, LOGGERS[name])
    place = {"save_dir": folder / "logs"} if "save_dir" in inspect.signature(kind).parameters else {}
    try:
        return kind(**{**place, **options})
    except (ImportError, TypeError) as error:
        raise InputError(f"Cannot start logger={name}: {first_line(error)}") from None

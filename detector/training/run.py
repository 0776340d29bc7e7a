"""One training run, from its folder to its report."""

from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytorch_lightning as pl

from detector.core.card import as_size
from detector.core.checking import plain
from detector.core.console import command_line, say, warn
from detector.core.errors import DetectorError, InputError, TrainingError, require_choice
from detector.datasets.validation.separation import TrainingData
from detector.models.checkpoint import Checkpoint
from detector.training.folder import RunFolder, require_usable, reserved
from detector.training.job import Job
from detector.training.launching import other_processes
from detector.training.preparation import Prepared, prepare
from detector.training.process import settings_restored
from detector.training.settings import TrainSettings
from detector.training.teacher import Teacher, with_extra_images
from detector.training.trainer import LOGGERS, Devices, find_devices

LEARNED_NOTHING = 0.02  # mAP50


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    best: Path
    last: Path
    map: float
    map50: float

    def __fspath__(self) -> str:
        """So that a run can be given wherever a model file can."""
        return str(self.best)


def fit(
    settings: TrainSettings,
    config: dict[str, Any],
    data: TrainingData,
    source: Checkpoint | None,
    data_keys: dict[str, Any],
    teacher: Teacher | None = None,
    **card_fields: Any,
) -> TrainedRun:
    """`config` is saved with the run. `source` gives the first weights; a resumed run has its own."""
    _require_valid_extras(settings)
    with settings_restored():
        devices = find_devices(settings)
        if devices.is_first:
            require_usable(settings.out, settings.resume)
        data = with_extra_images(data, teacher, settings)
        prepared = prepare(settings, devices, data, source, data_keys, teacher, **card_fields)
        split = {name: [str(sample.path) for sample in samples] for name, samples in data.dataset.splits.items()}
        claim = reserved(settings.out, settings.resume) if devices.is_first else nullcontext(settings.resume or Path())
        with claim as path:
            folder = RunFolder(path, _with_fitted_values(config, prepared), split)
            scores = _train(Job(prepared.module, prepared.data, prepared.settings, devices, folder, prepared.resumes))
    if not devices.is_first:
        raise SystemExit(0)  # the first process alone goes on with the script

    run = TrainedRun(folder.path, folder.best, folder.last, scores["best/map"], scores["best/map50"])
    if run.map50 < LEARNED_NOTHING:
        warn(
            f"This run learned nothing: mAP50 is {run.map50:.3f}. Look at the labels with `detector check`, "
            "then try more epochs, pretrained weights, or tile=true if the objects are tiny."
        )
    return run


def _train(job: Job) -> dict[str, float]:
    devices = job.devices
    if devices.is_first:
        say(_summary(job, devices))
    others = 0 if devices.started_for_us or devices.forks_or_spawns else devices.per_machine - 1
    try:
        with other_processes(job.run, others) if others else nullcontext():
            return job.run()
    except DetectorError as error:
        raise type(error)(f"{error} {_what_is_kept(job.folder, not isinstance(error, TrainingError))}") from None


def _require_valid_extras(settings: TrainSettings) -> None:
    for callback in settings.callbacks:
        if not isinstance(callback, pl.Callback):
            raise InputError(f"callbacks= takes instances of pytorch_lightning.Callback, and {callback!r} is not one.")
    if settings.logger:
        require_choice("logger", settings.logger, LOGGERS)


def _with_fitted_values(config: dict[str, Any], prepared: Prepared) -> dict[str, Any]:
    """The precision and the loader's workers are left open, since the run may go on on another machine."""
    settings, card, schedule = prepared.settings, prepared.module.card, prepared.data.schedule
    fitted = {
        "epochs": schedule.epochs,
        "batch_size": schedule.batch_size,
        "validate_every": schedule.validate_every,
        "freeze": settings.freeze,
        "tile_scale": card.tile_scale,
        "optimizer": settings.optimizer,
        "augment": prepared.data.batches.augmentation,
        "head": config["head"] | {"coder": card.constants, "merging": card.merging},
    }
    if isinstance(settings.image_size, str) or as_size(settings.image_size) != card.image_size:
        fitted["image_size"] = card.image_size
    return config | plain(fitted)


def _summary(job: Job, devices: Devices) -> str:
    schedule, (height, width), frozen = job.data.schedule, job.module.card.image_size, job.settings.freeze
    where = devices.type if devices.processes == 1 else f"{devices.processes} × {devices.type}"
    return (
        f"Training at {width}×{height} on {where} ({devices.precision}): {schedule.epochs} epochs of "
        f"{schedule.epoch_length} batches of {schedule.batch_size}"
        + (f", with the backbone frozen down to stride {frozen}." if frozen else ".")
    )


def _what_is_kept(folder: RunFolder, can_resume: bool) -> str:
    if not folder.last.exists():
        return "It came before the first checkpoint."
    kept = f"The last good weights are in {folder.last}."
    return f"{kept} Go on with: {command_line('train', resume=folder.path)}" if can_resume else kept

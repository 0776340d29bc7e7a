"""One training run, from its folder to its report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from detector.core.checking import plain
from detector.core.console import command_line, say, warn
from detector.core.errors import DetectorError, InputError
from detector.core.files import output_folder, write_json, write_text
from detector.datasets.validation.separation import TrainingData
from detector.evaluation.metrics import EVALUATION_CONFIDENCE, has_objects, measure
from detector.models.checkpoint import Checkpoint, read_checkpoint
from detector.quantization.inference import checkpoint_predictor
from detector.training import machine
from detector.training.averaging import RunSizedAverage
from detector.training.model_setup import fitted_to_start, new_model
from detector.training.module import DetectorModule, Job, Validation
from detector.training.preparation import prepare_job
from detector.training.progress import Progress
from detector.training.report import write_report
from detector.training.saving import BEST, LAST, Interrupted, Saver
from detector.training.settings import TrainSettings
from detector.training.trainer import build_logger, build_trainer

CONFIG, REPORT, SPLIT = "config.yaml", "report.html", "split.json"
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
    **card_fields: Any,
) -> TrainedRun:
    """`config` is saved with the run. `source` gives the first weights; a resumed run has its own."""
    dataset = data.dataset
    for split in ("train", "val"):
        if not has_objects(dataset.splits[split]):
            raise InputError(f"The {split} split of {dataset.root} has no labelled objects.")
    machine.keep_freed_memory()
    trainer = build_trainer(settings)
    if trainer.is_global_zero and not settings.resume:
        _refuse_earlier_run(settings.out)

    last = settings.resume / LAST if settings.resume and (settings.resume / LAST).exists() else None
    if last:
        saved = read_checkpoint(last)
        network, card, description = saved.network(), saved.card, saved.description
        if card.class_names != dataset.class_names:
            raise InputError(f"{last} was trained on other classes than {dataset.root} has now. Use weights= instead.")
    else:
        network, card, description, trained = new_model(settings, dataset, source, data_keys, **card_fields)
        settings = fitted_to_start(settings, trained)
    card, description = replace(card, seen=data.seen, held_out=None), replace(description, lineage=data.lineage)
    job = prepare_job(settings, dataset, network, card, description, trainer)
    schedule = job.schedule

    folder = settings.resume or Path()
    if trainer.is_global_zero:
        folder = settings.resume or output_folder(settings.out, "train")
        fitted = {"epochs": schedule.epochs, "batch_size": schedule.batch_size, "freeze": settings.freeze}
        fitted |= {"optimizer": plain(settings.optimizer), "augment": plain(job.batches.settings)}
        write_text(folder / CONFIG, yaml.safe_dump(config | fitted, sort_keys=False, allow_unicode=True))
        write_json(folder / SPLIT, {name: [str(s.path) for s in split] for name, split in dataset.splits.items()})
        if settings.logger:
            trainer.logger = build_logger(settings.logger, settings.logger_options, folder)
        say(_summary(job, trainer.strategy.root_device.type, str(trainer.precision), settings.freeze or 0))

    module, saver = DetectorModule(network, job), Saver(folder)
    trainer.callbacks += [RunSizedAverage(schedule.steps, settings.optimizer.ema), Progress(), saver]  # type: ignore[attr-defined]
    trainer.fit_loop.max_epochs = schedule.epochs
    try:
        trainer.fit(module, ckpt_path=last, weights_only=True)
    except DetectorError as error:
        raise type(error)(f"{error} {_what_is_kept(folder, isinstance(error, Interrupted))}") from None

    if not trainer.is_global_zero:
        raise SystemExit(0)  # Lightning started this process for the run alone
    best = saver.best or _validate(folder / BEST, job)
    write_report(folder / REPORT, job, module.history, best, saver.best_epoch)
    if best.metrics.map50 < LEARNED_NOTHING:
        warn(
            f"This run learned nothing: mAP50 is {best.metrics.map50:.3f}. Look at the labels with `detector check`, "
            "then try more epochs, pretrained weights, or tile=true if the objects are tiny."
        )
    return TrainedRun(folder, folder / BEST, folder / LAST, best.metrics.map, best.metrics.map50)


def _refuse_earlier_run(folder: Path | None) -> None:
    if folder and any((folder / name).exists() for name in (CONFIG, BEST, LAST)):
        raise InputError(
            f"{folder} already holds a run. Choose another out=, or go on with: {command_line('train', resume=folder)}"
        )


def _summary(job: Job, device: str, precision: str, frozen: int) -> str:
    schedule, (height, width) = job.schedule, job.card.image_size
    devices = device if schedule.processes == 1 else f"{schedule.processes} × {device}"
    return (
        f"Training at {width}×{height} on {devices} ({precision}): {schedule.epochs} epochs of "
        f"{schedule.epoch_length} batches of {schedule.batch_size}"
        + (f", with the backbone frozen down to stride {frozen}." if frozen else ".")
    )


def _what_is_kept(folder: Path, can_resume: bool) -> str:
    if not (folder / LAST).exists():
        return "It came before the first checkpoint."
    kept = f"The last good weights are in {folder / LAST}."
    return f"{kept} Go on with: {command_line('train', resume=folder)}" if can_resume else kept


def _validate(path: Path, job: Job) -> Validation:
    samples, predictor = job.validation.samples, checkpoint_predictor(read_checkpoint(path))
    found = list(predictor.predict_all([sample.path for sample in samples], confidence=EVALUATION_CONFIDENCE))
    return Validation(measure(samples, found, job.card.class_names), found)

"""detector.train and detector.lightning"""

import io
import os
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from detector.api.data import DataKeys, for_training
from detector.api.load import load
from detector.api.objects import with_objects, without_objects
from detector.api.quiet import quiet
from detector.api.train_config import last_checkpoint, train_config
from detector.core.checking import checked
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.keys import LightningKeys, TrainKeys
from detector.core.nested import Config
from detector.zoo.model_files import model_file, portable

if TYPE_CHECKING:
    from detector.datasets.validation.separation import TrainingData
    from detector.models.checkpoint import Checkpoint
    from detector.training.data.datamodule import DetectorDataModule
    from detector.training.module import DetectorModule
    from detector.training.run import TrainedRun
    from detector.training.settings import TrainSettings
    from detector.training.teacher import Teacher


def train(**keys: Unpack[TrainKeys]) -> "TrainedRun":
    """Train a detector, or fine-tune one. Takes the keys of `detector train --help`; give dotted ones as dicts.

    Returns:
        The run's `folder`, its `best` and `last` checkpoints, and its `map` and `map50`. It can be given as `model=`.

    Example:
        >>> run = detector.train(data="my-dataset", epochs=20, augment={"flip_ud": 0.5})
        >>> detector.export(model=run, format="tflite")
    """
    run = run_training(keys)
    say(f"Best mAP50-95 {run.map:.3f}, mAP50 {run.map50:.3f}. Wrote {run.best} and {run.folder / 'report.html'}")
    say(f"Next: {command_line('export', model=run.best, format='tflite')}")
    return run


def run_training(keys: Mapping[str, Any]) -> "TrainedRun":
    with quiet(), ExitStack() as silence:
        config, source = train_config(keys)
        if _is_later_rank(config["trainer"]):
            silence.enter_context(redirect_stdout(io.StringIO()))
        settings, data, dataset, teacher = _read(config, source)

        from detector.training.run import fit

        saved = without_objects(config) | data.portable() | {"out": None, "resume": None}
        saved["weights"] = settings.weights and portable(settings.weights)
        saved["teacher"] = settings.teacher and portable(settings.teacher)
        saved["extra_images"] = settings.extra_images and str(settings.extra_images.absolute())
        if isinstance(settings.pretrained, str):
            saved["pretrained"] = str(Path(settings.pretrained).absolute())
        return fit(settings, saved, dataset, source, data.portable(), teacher, renamed_classes=data.rename_classes)


def lightning(**keys: Unpack[LightningKeys]) -> tuple["DetectorModule", "DetectorDataModule"]:
    """The LightningModule and the DataModule of a run, for a Trainer of your own.

    Takes the keys of `train`, except those that set up its Trainer and its folder.

    Example:
        >>> module, data = detector.lightning(data="my-dataset", epochs=20)
        >>> pytorch_lightning.Trainer(max_epochs=20).fit(module, datamodule=data)
    """
    for key in keys if "chosen" not in keys else ():  # a saved config has every key
        if key.partition(".")[0] in TrainKeys.__annotations__.keys() - LightningKeys.__annotations__.keys():
            raise InputError(f"detector.lightning takes no {key}=, since the Trainer is yours. Set it up there.")
    with quiet():
        config, source = train_config(keys)
        settings, data, dataset, teacher = _read(config, source)

        from detector.training.preparation import lightning_parts

        return lightning_parts(settings, dataset, source, data.portable(), teacher, renamed_classes=data.rename_classes)


def _is_later_rank(trainer: Config) -> bool:
    """Whether torchrun or srun started this process beside a first one, which does the talking."""
    is_alone = trainer.get("devices") == trainer.get("num_nodes", 1) == 1
    return not is_alone and any(os.environ.get(name, "0") != "0" for name in ("RANK", "SLURM_PROCID"))


def _read(
    config: Config, source: "Checkpoint | None"
) -> tuple["TrainSettings", DataKeys, "TrainingData", "Teacher | None"]:
    """The keys are checked before the dataset is read, which may take long."""
    from detector.training.added_classes import for_branch
    from detector.training.settings import TrainSettings
    from detector.training.teacher import Teacher

    keys, settings = checked(config, DataKeys), checked(with_objects(config), TrainSettings)
    settings.require_consistent()
    parent, file = source or last_checkpoint(config["resume"]), settings.teacher and model_file(settings.teacher)
    data = for_training(keys, settings.seed, parent, (file, load(file).card) if file else None)
    if settings.keep_classes and parent:
        data = replace(data, dataset=for_branch(data.dataset, parent, resumes=source is None))
    teacher = Teacher(file, load, data.dataset.class_names, settings.teacher_share or 1) if file else None
    if teacher:
        teacher.introduce()
    return settings, keys, data, teacher

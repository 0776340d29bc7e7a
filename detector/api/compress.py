"""detector.compress"""

import io
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from detector.api import compress_config as configs
from detector.api.config import compose
from detector.api.export import export_file
from detector.api.objects import with_objects
from detector.api.quiet import quiet
from detector.api.train import lightning, run_training
from detector.api.train_config import train_config
from detector.api.train_layers import CONFIG
from detector.compression.settings import CompressSettings
from detector.core.checking import checked
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.keys import CompressKeys
from detector.core.nested import Config
from detector.exporters.planning import draw_blueprint
from detector.exporters.settings import ExportSettings
from detector.exporters.tflite_file import Converter
from detector.zoo.model_files import is_export, model_file, portable

if TYPE_CHECKING:
    from detector.compression.run import CompressedRun
    from detector.models.checkpoint import Checkpoint
    from detector.training.data.datamodule import DetectorDataModule
    from detector.training.module import DetectorModule


def compress(**keys: Unpack[CompressKeys]) -> "CompressedRun":
    """Prune a trained model to a speed or a size. Takes the keys of `detector compress --help`.

    Returns:
        The run's `folder`, its `best` and `last` checkpoints, and its proven `int8` TFLite file, with that file's
        `map`, `mb`, `ms` and `speedup`. It can be given as `model=`.

    Example:
        >>> small = detector.compress(model="runs/train", speedup=2)
        >>> model = detector.load(small.int8)
    """
    config = configs.compress_config(keys)
    checked(config, CompressSettings).require_consistent()
    with quiet(), Converter() as converter:
        run = _compress(config, converter)
    say(f"Wrote {run.best}, {run.int8} and {run.page}")
    say(f"Next: {command_line('predict', model=run.int8, source='IMAGES')}")
    return run


def _compress(config: Config, converter: Converter) -> "CompressedRun":
    from detector.compression.int8_files import Int8Files
    from detector.compression.pruning import Pruner
    from detector.compression.run import Compression

    source = _source(checked(config, CompressSettings))
    run: Config = {}  # a resume has saved what it took from there
    if config["resume"] is None:
        run = configs.own_run(source.path)
        config = configs.inheriting(config, run) | {"model": portable(source.path)}
        config["extra_images"] = config["extra_images"] and _extra_images(config["extra_images"])
    settings, data = checked(config, CompressSettings), configs.data_keys(config, source)
    recovery = configs.recovery_keys(config, source, data)

    module, loaded = _as_recovery_has_them(recovery, source.path)
    pruner = Pruner.of(module.criterion, loaded.batches)

    def export(model: Path, out: Path) -> None:
        export_file({"model": model, "out": out}, converter)

    default = checked(compose("export", {"model": source.path, "format": "tflite"}), ExportSettings)
    blueprint = draw_blueprint(default, source.card, has_ranges=False)
    train_images = [sample.path for sample in loaded.batches.images.samples]
    files = Int8Files(converter, blueprint, train_images, loaded.validation.samples)
    compression = Compression(settings, source, pruner, files, partial(_train, recovery), export)
    epochs = settings.epochs or max(settings.steps or 0, configs.recovery_epochs(run, loaded.schedule))
    return compression.run(epochs, config | data.portable())


def _source(settings: CompressSettings) -> "Checkpoint":
    from detector.compression.folder import SOURCE, require_usable
    from detector.models.checkpoint import read_checkpoint

    require_usable(settings.out, settings.resume)
    file = settings.resume / SOURCE if settings.resume else model_file(settings.model)
    if is_export(file):
        raise InputError(f"{file} is an export, which cannot be trained. Give the checkpoint that it came from.")
    source = read_checkpoint(file)
    if source.description.architecture.head_classes:
        raise InputError(
            f"{file} has classes that keep_classes=true kept, and pruning would lose them. "
            "Compress a model that was trained on all of its classes, or compress first and add classes afterwards."
        )
    return source


def _extra_images(given: object) -> str:
    if not (folder := checked(given, Path, "extra_images")).is_dir():
        raise InputError(f"extra_images= takes a folder of images, and {folder} is not one.")
    return str(folder.absolute())


def _as_recovery_has_them(recovery: Config, source: Path) -> tuple["DetectorModule", "DetectorDataModule"]:
    """The source's criterion and data. Any key that a recovery would refuse is refused now."""
    from detector.training.settings import TrainSettings
    from detector.training.trainer import find_devices

    keys = recovery | {"weights": source, "teacher_share": None, "extra_images": None}
    find_devices(checked(with_objects(train_config(keys)[0]), TrainSettings))
    sampled: Any = {key: value for key, value in keys.items() if key != "trainer"} | {"cache_gb": 0}
    with redirect_stdout(io.StringIO()):  # no run starts here
        return lightning(**sampled)


def _train(recovery: Config, out: Path, is_brief: bool = False, **keys: Any) -> None:
    if (out / CONFIG).exists():
        run_training({"resume": out} | {key: recovery[key] for key in configs.CHANGEABLE if key in recovery})
    elif keys.get("qat"):
        run_training(configs.qat_keys(recovery) | keys | {"out": out})
    else:
        run_training((configs.brief_keys(recovery) if is_brief else recovery) | keys | {"out": out})

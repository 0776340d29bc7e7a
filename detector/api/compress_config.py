"""Compress's config: what it takes from the model's own run, what a resume may change, and what train is given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detector.api.config import compose, configure
from detector.api.data import DataKeys, with_saved_data
from detector.api.train_layers import CONFIG, read_keys
from detector.compression.settings import KEYS
from detector.core.checking import checked, plain
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.files import CONFIGS
from detector.core.nested import Config

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint
    from detector.training.recipe import Schedule

RECOVERY = CONFIGS / "recipe" / "recovery.yaml"
INHERITED = ("batch_size", "augment", "balance", "class_weights")
CHANGEABLE = ("workers", "cache_gb", "trainer")  # on a resume
TRAIN_KEYS = (*INHERITED, *CHANGEABLE, "seed", "extra_images", "optimizer")
OTHER_WORK = 1900  # measuring, converting and scoring take about as long as training on this many images
FEWEST_EPOCHS = 6
BRIEF_LEARNING_RATE = 0.001


def compress_config(given: Mapping[str, Any]) -> Config:
    """The first command, given again with resume=, changes nothing and is accepted."""
    keys = plain(given)
    if keys.get("resume") is None:
        return configure("compress", keys, {"model": "a checkpoint or a run's folder"})
    folder = checked(keys.pop("resume"), Path, "resume")
    if not (folder / KEYS).is_file():
        raise InputError(f"resume= takes the folder of a compression, and {folder} has no {KEYS}.")
    saved, typed = read_keys(folder / KEYS, "resume") | {"out": str(folder)}, compose("compress", keys)
    for key in {key.partition(".")[0] for key in keys} - {*CHANGEABLE, "config_dir"}:
        if not _is_same(typed[key], saved.get(key)):
            raise InputError(f"A resumed compression cannot change {key}. To change it, start a new one.")
    return saved | _filled(typed, CHANGEABLE) | {"resume": str(folder)}


def own_run(model: Path) -> Config:
    """The keys that trained the model, if it is still in its run's folder."""
    if model.name in ("best.ckpt", "last.ckpt") and (model.parent / CONFIG).exists():
        return read_keys(model.parent / CONFIG, "model")
    say(f"{model} is not in its run's folder, so augment and epochs take train's defaults.")
    return {}


def inheriting(config: Config, run: Config) -> Config:
    """Recovery should see images as the model learnt them: mirrored text, say, would undo its training."""
    config = dict(config)
    for key, value in _filled(run, INHERITED).items():
        if isinstance(value, dict) and isinstance(config[key], dict):
            config[key] = value | config[key]
        elif config[key] is None:
            config[key] = value
    return config


def recovery_epochs(run: Config, default: "Schedule") -> int:
    """So many that the whole compression takes just under twice as long as the model's own run."""
    trained = run["epochs"] if isinstance(run.get("epochs"), int) and not run.get("qat") else default.epochs
    return max(FEWEST_EPOCHS, round(2 * trained - OTHER_WORK / (default.epoch_length * default.batch_size)))


def data_keys(config: Config, source: "Checkpoint") -> DataKeys:
    """With the model's classes, in its order."""
    config = with_saved_data(config, source)
    keys = checked(config | {"rename_classes": config["rename_classes"] or source.card.renamed_classes}, DataKeys)
    names, offered = source.card.class_names, keys.read().class_names
    if lacking := [name for name in names if name not in offered]:
        raise InputError(
            f"{keys.as_typed} lacks {len(lacking)} of the classes of {source.path}, such as '{lacking[0]}', so the "
            "pruned model could not recover them. Fine-tune first: "
            + command_line("train", weights=source.path, data=keys.as_typed)
        )
    return keys if offered == names else replace(keys, classes=names)


def recovery_keys(config: Config, source: "Checkpoint", data: DataKeys) -> Config:
    """Those of train that every step shares."""
    card = source.card
    kept = {"thresholds": card.thresholds, "tile": card.tile_scale is not None, "tile_scale": card.tile_scale}
    return _filled(config, TRAIN_KEYS) | data.portable() | kept | {"config": RECOVERY, "image_size": card.image_size}


def brief_keys(recovery: Config) -> Config:
    """The usual rate first undoes some of what the model knows, and a few epochs are too few to learn it again."""
    return recovery | {"optimizer": {"learning_rate": BRIEF_LEARNING_RATE} | recovery.get("optimizer", {})}


def qat_keys(recovery: Config) -> Config:
    """QAT has a recipe of its own, and no teacher."""
    augment = {key: value for key, value in recovery.get("augment", {}).items() if key != "calm"}
    return {key: value for key, value in recovery.items() if key not in ("config", "optimizer", "extra_images")} | {
        "augment": augment
    }


def _filled(config: Config, keys: tuple[str, ...]) -> Config:
    return {key: config[key] for key in keys if config.get(key) not in (None, {})}


def _is_same(typed: object, saved: object) -> bool:
    """A compression saves absolute paths, a model's file where its folder was typed, and whole sections."""
    if isinstance(typed, dict) and isinstance(saved, dict):
        return all(_is_same(value, saved.get(key)) for key, value in typed.items())
    if isinstance(typed, list) and isinstance(saved, list) and len(typed) == len(saved):
        return all(map(_is_same, typed, saved))
    if isinstance(typed, str) and isinstance(saved, str) and typed != saved:
        return Path(typed).resolve() in (Path(saved).resolve(), Path(saved).resolve().parent)
    return typed is None or typed == saved

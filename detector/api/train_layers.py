"""Train's keys as layers, whether a user wrote them or a run saved them."""

from pathlib import Path

import yaml

from detector.api.config import BY_CLASS_KEYS, Composer
from detector.api.data import saved_keys
from detector.api.layers import Layer
from detector.core.checking import checked
from detector.core.errors import InputError, first_line
from detector.core.nested import Config

CONFIG = "config.yaml"
PARTS = ("backbone", "neck", "head")


def read_keys(file: Path, key: str) -> Config:
    """The keys in a YAML file, or in a run's folder. `key` is the one that named it."""
    try:
        text = (file / CONFIG if file.is_dir() else file).read_bytes()
        keys, as_text = yaml.safe_load(text), yaml.load(text, yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{key}= cannot read {file}: {first_line(error)}") from None
    if not isinstance(keys, dict) or not all(isinstance(name, str) for name in keys):
        raise InputError(f"{key}= cannot use {file}, which is not a YAML file of `key: value` lines.")
    # YAML would read the class names no and 007 as False and 7.
    with_class_names = {"classes", "drop_classes", *BY_CLASS_KEYS}
    return {name: as_text[name] if name in with_class_names and value else value for name, value in keys.items()}


def is_saved_by_a_run(keys: Config) -> bool:
    """Only a run writes `chosen`, its record of the file that it took from each group."""
    return "chosen" in keys


def user_layer(composer: Composer, keys: Config) -> Layer:
    layer = composer.layer(keys)
    if isinstance(trainer := layer.values.get("trainer"), dict) and "max_epochs" in trainer:
        layer.values["epochs"] = trainer.pop("max_epochs")  # Lightning's name for the same thing
    return layer


def run_layers(composer: Composer, saved: Config) -> list[Layer]:
    """A run's config.yaml has every key, so it needs none of the user's files that it was made from."""
    keys = saved_keys(saved)
    chosen = checked(keys.pop("chosen"), Config, "chosen")
    choices: Config = {}
    if "optimizer" in chosen:
        choices["optimizer"] = _if_available(composer, "optimizer", chosen["optimizer"])
    if "neck" not in keys and isinstance(keys.get("head"), dict):  # as version 1 wrote it
        choices["neck"] = composer.require_option("neck", keys["head"].get("neck"))
    layer = user_layer(composer, keys)
    return saved_layers(composer, layer.values, choices | layer.choices)


def saved_layers(composer: Composer, values: Config, choices: Config) -> list[Layer]:
    """A saved part takes nothing from its group's files, except that a head's file fills in its loss."""
    choices = {part: None for part in PARTS if isinstance(values.get(part), dict)} | choices
    if not isinstance(head := values.get("head"), dict):
        return [Layer(values, choices, is_saved=True)]
    choices["head"] = _if_available(composer, "head", head.get("name"))
    # Hydra merges sections, so those of the head's file must be cleared for the saved ones to replace them.
    cleared = {"head": {section: None for section in ("coder", "layers") if section in head}}
    return [Layer(cleared, choices, is_saved=True), Layer(values, choices, is_saved=True)]


def _if_available(composer: Composer, group: str, name: object) -> object:
    return name if name in composer.options(group) else None

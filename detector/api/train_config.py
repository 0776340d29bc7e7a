"""Where train's keys come from: a new run's layers, or a resumed run's config.yaml."""

from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from detector.api.config import BY_CLASS_KEYS, Composer, Layer
from detector.api.data import DataKeys, saved_keys
from detector.api.load import model_file
from detector.api.objects import require_approved, without_lost_objects, without_objects
from detector.core.checking import checked, plain
from detector.core.errors import InputError, first_line
from detector.core.nested import Config, leaves, nested
from detector.datasets.generated import BUILTIN

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint

CONFIG = "config.yaml"
PARTS = ("backbone", "neck", "head")
# What a resumed run may change. Anything else would make it another run.
RESUMABLE = (
    *("epochs", "patience", "trainer", "optimizer.learning_rate", "workers", "cache_gb", "validate_every"),
    *("data", "missing_labels", "doubtful_labels", "logger", "logger_options", "callbacks"),
)


def train_config(given: Config) -> tuple[Config, "Checkpoint | None"]:
    """The config for these keys, and the model that the run starts from."""
    keys = plain(given, keep_objects=True)
    composer, file = Composer("train", keys.pop("config_dir", None)), keys.pop("config", None)
    repeated = {} if file is None else _read(checked(file, Path, "config"), "config")
    if "chosen" in repeated:  # we wrote it
        repeated["out"] = None
    elif "chosen" in keys:  # detector.train(**that_yaml), perhaps with changes
        repeated, keys = keys, {}
        if isinstance(repeated.get("out"), str) and Path(repeated["out"], CONFIG).exists():
            repeated["out"] = None
    if not (repeated or keys.get("experiment")):  # with nothing to undo, None asks for the default
        keys = {key: value for key, value in keys.items() if value is not None}
    if (folder := (repeated | keys).get("resume")) is not None:
        return _resumed(composer, checked(folder, Path, "resume"), repeated | keys)
    return _new(composer, keys, repeated)


def _new(composer: Composer, keys: Config, repeated: Config) -> tuple[Config, "Checkpoint | None"]:
    name = ({"experiment": repeated.pop("experiment", None)} | keys)["experiment"]
    keys.pop("experiment", None)
    experiment = [] if name is None else [f"experiment/{composer.require_option('experiment', name)}"]
    typed = _layer(composer, keys)
    from_file = _layer(composer, without_lost_objects(repeated, typed.values | typed.choices))

    asked, _ = composer.unchecked(typed, [*experiment, from_file])
    source, qat = _read_weights(asked["weights"]), checked(asked["qat"], bool, "qat")
    is_demo = asked["data"] in (None, BUILTIN) and not qat and not experiment

    # The order of precedence. Each wins over the defaults and those before it, and typed keys win over all.
    layers: list[Layer | str] = [
        *["experiment/builtin"] * is_demo,
        *["recipe/qat"] * qat,
        *([_brought_by(source, composer, qat, own_data=asked["data"] is not None)] if source else []),
        *experiment,
        from_file,
    ]
    config, chosen = composer.compose(typed, layers)
    data = BUILTIN if config["data"] is None else config["data"]
    return config | {"data": data, "chosen": chosen | {"experiment": name}}, source


def _brought_by(source: "Checkpoint", composer: Composer, qat: bool, own_data: bool) -> Layer:
    """Only named fields are taken, so that a model file can set no other key."""
    card, architecture = source.card, source.description.architecture
    head = {"name": architecture.head, "neck": architecture.neck, "resize": card.resize}
    keys = {"backbone": architecture.backbone, "head": head | {"coder": card.constants, "merging": card.merging}}
    if source.description.data:  # it was trained here, at a size that the user chose
        keys["image_size"] = card.image_size
    if qat:  # it goes on from where the source stopped, on the same split
        data = saved_keys(source.description.data)
        keys |= {"thresholds": card.thresholds, "tile": card.tile_scale is not None, "tile_scale": card.tile_scale}
        keys |= {"seed": card.held_out.seed} if card.held_out else {}
        keys |= {"rename_classes": card.renamed_classes}
        keys |= {} if own_data else {key.name: data[key.name] for key in fields(DataKeys) if key.name in data}
    return Layer(plain(keys), _whole_parts(composer, keys))


def _layer(composer: Composer, keys: Config) -> Layer:
    if "chosen" in keys:
        keys = saved_keys(keys)
    layer = composer.layer({key: value for key, value in keys.items() if key != "chosen"})
    if isinstance(trainer := layer.values.get("trainer"), dict) and "max_epochs" in trainer:
        layer.values["epochs"] = trainer.pop("max_epochs")  # Lightning's name for the same thing
    if "chosen" not in keys:
        return layer
    # A saved config is whole, so it needs none of the user's files that it was made from.
    chosen = checked(keys["chosen"], Config, "chosen")
    others = set(composer.groups) & set(chosen) - {*PARTS, "experiment", "callbacks"}
    choices = {group: chosen[group] if chosen[group] in composer.options(group) else None for group in others}
    return Layer(layer.values, choices | _whole_parts(composer, layer.values) | layer.choices)


def _whole_parts(composer: Composer, sections: Config) -> Config:
    """The choices for parts that are described in full. A head still takes its loss's defaults from its file."""
    choices: Config = {part: None for part in PARTS if isinstance(plain(sections.get(part)), dict)}
    if "head" in choices and sections["head"].get("name") in composer.options("head"):
        choices["head"] = sections["head"]["name"]
    return choices


def _resumed(composer: Composer, folder: Path, keys: Config) -> tuple[Config, "Checkpoint | None"]:
    folder = folder.parent if folder.is_file() else folder
    saved = _read(folder / CONFIG, "resume")
    chosen = checked(saved.get("chosen"), Config, f"chosen in {folder / CONFIG}")
    if (out := keys.get("out")) is not None and checked(out, Path, "out").resolve() != folder.resolve():
        raise InputError(f"A resumed run stays in {folder}. Leave out out=, or copy the folder first.")

    # The first command, given again with resume=, changes nothing and is accepted.
    ignored = [key for key in keys if key in ("resume", "out", "chosen") or keys[key] in (None, chosen.get(key))]
    typed = _layer(composer, {key: value for key, value in keys.items() if key not in ignored})
    typed = Layer(nested({path: value for path, value in leaves(typed.values) if value is not None}), typed.choices)
    if "weights" in typed.values:
        typed.values["weights"] = str(checked(typed.values["weights"], Path, "weights").absolute())
    kept = without_lost_objects(saved, typed.values | typed.choices)
    require_approved(kept, folder / CONFIG)
    config, _ = composer.compose(typed, [_layer(composer, kept)])

    was = dict(leaves(composer.compose(Layer(), [_layer(composer, saved)])[0]))
    changed = [".".join(map(str, path)) for path, value in leaves(without_objects(config)) if value != was.get(path)]
    for key in [*typed.choices, *changed]:
        if not f"{key}.".startswith(tuple(f"{each}." for each in RESUMABLE)):
            raise InputError(
                f"A resumed run cannot change {key}. To change it, start a new run with weights={folder / 'best.ckpt'}"
            )
    killed_at_the_start = not (folder / "last.ckpt").exists()
    source = _read_weights(config["weights"]) if killed_at_the_start else None
    return config | {"resume": str(folder), "chosen": chosen}, source


def _read(file: Path, key: str) -> Config:
    try:
        text = (file / CONFIG if file.is_dir() else file).read_bytes()
        keys, as_typed = yaml.safe_load(text), yaml.load(text, yaml.BaseLoader)
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{key}= cannot read {file}: {first_line(error)}") from None
    if not isinstance(keys, dict) or not all(isinstance(name, str) for name in keys):
        raise InputError(f"{key}= cannot use {file}, which is not a YAML file of `key: value` lines.")
    # YAML would read the class names no and 007 as False and 7.
    names = {"classes", "drop_classes", *BY_CLASS_KEYS}
    return {name: as_typed[name] if name in names and value else value for name, value in keys.items()}


def _read_weights(path: Any) -> "Checkpoint | None":
    if path is None:
        return None
    file = model_file(checked(path, Path, "weights"))

    from detector.models.checkpoint import read_checkpoint

    return read_checkpoint(file)

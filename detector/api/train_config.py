"""Where train's keys come from: a new run's layers, or a resumed run's config.yaml."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from detector.api.config import BY_CLASS_KEYS, Composer, Layer
from detector.api.data import DataKeys, saved_keys
from detector.api.objects import require_approved, without_lost_objects, without_objects
from detector.coding import build_coder
from detector.core.card import ImageSize, as_size, round_up
from detector.core.checking import checked, plain
from detector.core.console import warn
from detector.core.errors import InputError, first_line
from detector.core.nested import Config, leaves, nested
from detector.datasets.generated import BUILTIN
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.zoo.model_files import model_file, portable

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint

CONFIG = "config.yaml"
DEFAULT_START = "yolox-nano"  # its licence must be a permissive one
PARTS = ("backbone", "neck", "head")
PYRAMID = 3  # a neck that gives this many strides suits any head
# What a resumed run may change. Anything else would make it another run.
RESUMABLE = (
    *("epochs", "patience", "trainer", "optimizer.learning_rate", "workers", "cache_gb", "validate_every"),
    *("data", "missing_labels", "doubtful_labels", "logger", "logger_options", "callbacks"),
)


def train_config(given: Mapping[str, Any]) -> tuple[Config, "Checkpoint | None"]:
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
    name = keys.pop("experiment", repeated.pop("experiment", None))
    experiment = [] if name is None else [f"experiment/{composer.require_option('experiment', name)}"]
    typed = _typed(composer, keys)
    if isinstance(head := repeated.get("head"), dict) and typed.choices.get("head") not in (None, head.get("name")):
        repeated = {key: value for key, value in repeated.items() if key not in ("head", "neck")}
    from_file = _saved(composer, without_lost_objects(repeated, keys))

    # With the default parts taken away, what is left is what the user asked for.
    no_parts = Layer({"head": {"neck": None}}, dict.fromkeys(PARTS))
    wanted = ("data", "weights", "pretrained", "qat")
    asked, picked = composer.unchecked(typed, [no_parts, *experiment, *from_file], resolve=wanted)
    _require_sound_experiment(name, asked)
    qat, own_data = checked(asked["qat"], bool, "qat"), asked["data"] not in (None, BUILTIN)
    is_demo = not (own_data or qat or experiment)
    has_no_start = asked["weights"] is None and asked["pretrained"] is True and "backbone" not in asked
    weights = _default_start() if own_data and has_no_start and not qat else asked["weights"]
    source = _read_weights(weights)

    # The order of precedence. Each wins over the defaults and those before it, and typed keys win over all.
    layers: list[Layer | str] = [
        *["experiment/builtin"] * is_demo,
        *["recipe/qat"] * qat,
        *(_brought_by(source, composer, asked, picked) if source else []),
        *experiment,
        *from_file,
    ]
    config, chosen = composer.compose(typed, [*layers, _neck(composer, typed, layers, asked)])
    config["head"]["neck"] = config["neck"].get("name")
    if "max_epochs" in config["trainer"]:  # from the experiment
        most, is_set_later = config["trainer"].pop("max_epochs"), "epochs" in typed.values | repeated
        config["epochs"] = config["epochs"] if is_set_later else most
    for key in typed.values.get("backbone", {}).keys() & {"width", "depth", "activation"}:
        if config["backbone"].get("family") == "timm" and config["neck"].get(key, "absent") is not None:
            raise InputError(f"On a timm backbone, backbone.{key} is for the neck, and this neck does not follow it.")
    data = BUILTIN if config["data"] is None else config["data"]
    return config | {"data": data, "weights": weights, "chosen": chosen | {"experiment": name}}, source


def _require_sound_experiment(name: object, asked: Config) -> None:
    if "experiment" in asked:
        raise InputError(f"The first line of experiment/{name}.yaml must be: # @package _global_")
    if asked["resume"] is not None:
        raise InputError(f"experiment/{name}.yaml cannot set resume. Type resume= instead.")
    for group in (*PARTS, "optimizer"):
        if isinstance(asked.get(group), str):
            raise InputError(f"In experiment/{name}.yaml, write: defaults: [override /{group}: {asked[group]}]")


def _default_start() -> str | None:
    try:
        model_file(Path(DEFAULT_START))
    except InputError as error:
        warn(f"{error} This run starts from an ImageNet backbone instead of {DEFAULT_START}.")
        return None
    return DEFAULT_START


def _neck(composer: Composer, typed: Layer, layers: list[Layer | str], asked: Config) -> Layer:
    """`head.neck=` is another way to say `neck=`. A head's own file names the neck for when nothing else does."""
    config, _ = composer.unchecked(typed, layers, resolve=())
    head, neck = (checked(config.get(part) or {}, Config, part) for part in ("head", "neck"))
    name = asked["head"].get("neck") or neck.get("name") or head.get("neck")
    is_chosen = name == neck.get("name") != typed.values.get("neck", {}).get("name")
    return Layer() if is_chosen else Layer({}, {"neck": composer.require_option("neck", name)})


def _brought_by(source: "Checkpoint", composer: Composer, asked: Config, picked: Config) -> list[Layer]:
    """Only named fields are taken, so that a model file can set no other key."""
    card, keys = source.card, dict[str, Any](source.description.architecture.sections())
    keys["head"] |= {"resize": card.resize, "coder": card.constants, "merging": card.merging}
    fits_the_head = picked["head"] in (None, keys["head"]["name"]) or len(build_coder(card).strides) >= PYRAMID
    if picked["backbone"] or not fits_the_head:
        del keys["neck"], keys["head"]["neck"]
    if source.description.data:  # it was trained here, at a size that the user chose
        keys["image_size"] = card.image_size
    if checked(asked["qat"], bool):  # it goes on from where the source stopped, on the same data
        data = saved_keys(source.description.data) if asked["data"] is None else {}
        keys |= {"thresholds": card.thresholds, "tile": card.tile_scale is not None, "tile_scale": card.tile_scale}
        keys |= {"rename_classes": card.renamed_classes}
        keys |= {key.name: data[key.name] for key in fields(DataKeys) if key.name in data}
    return _whole(composer, plain(keys), {})


def _typed(composer: Composer, keys: Config) -> Layer:
    layer = composer.layer(keys)
    if isinstance(trainer := layer.values.get("trainer"), dict) and "max_epochs" in trainer:
        layer.values["epochs"] = trainer.pop("max_epochs")  # Lightning's name for the same thing
    return layer


def _saved(composer: Composer, keys: Config) -> list[Layer]:
    if "chosen" not in keys:
        return [_typed(composer, keys)]
    # We wrote it, so it is whole, and needs none of the user's files that it was made from.
    keys = saved_keys(keys)
    chosen, layer = checked(keys.pop("chosen"), Config, "chosen"), _typed(composer, keys)
    others = set(composer.groups) & set(chosen) - {*PARTS, "experiment", "callbacks"}
    choices = {group: chosen[group] if chosen[group] in composer.options(group) else None for group in others}
    if "neck" not in keys and isinstance(keys.get("head"), dict):  # as version 1 wrote it
        choices["neck"] = composer.require_option("neck", keys["head"].get("neck"))
    return _whole(composer, layer.values, choices | layer.choices)


def _whole(composer: Composer, values: Config, choices: Config) -> list[Layer]:
    """Parts that are described in full take nothing from our files, except for a head's loss."""
    choices = {part: None for part in PARTS if isinstance(values.get(part), dict)} | choices
    if not isinstance(head := values.get("head"), dict):
        return [Layer(values, choices, is_whole=True)]
    choices["head"] = head.get("name") if head.get("name") in composer.options("head") else None
    cleared = {"head": {key: None for key in ("coder", "layers") if key in head}}
    return [Layer(each, choices, is_whole=True) for each in (cleared, values)]


def _resumed(composer: Composer, folder: Path, keys: Config) -> tuple[Config, "Checkpoint | None"]:
    folder = folder.parent if folder.is_file() else folder
    saved = _read(folder / CONFIG, "resume")
    chosen = checked(saved.get("chosen"), Config, f"chosen in {folder / CONFIG}")
    if (out := keys.get("out")) is not None and checked(out, Path, "out").resolve() != folder.resolve():
        raise InputError(f"A resumed run stays in {folder}. Leave out out=, or copy the folder first.")

    # The first command, given again with resume=, changes nothing and is accepted.
    ignored = [key for key in keys if key in ("resume", "out", "chosen") or keys[key] in (None, chosen.get(key))]
    keys = {key: value for key, value in keys.items() if key not in ignored}
    typed = _typed(composer, keys)
    typed = Layer(nested({path: value for path, value in leaves(typed.values) if value is not None}), typed.choices)
    for key in ("weights", "pretrained"):
        if isinstance(given := typed.values.get(key), str) and given != saved.get(key):
            typed.values[key] = portable(checked(given, Path, key))
    if _rounded(typed.values.get("image_size")) in ("auto", _rounded(saved.get("image_size"))):
        typed.values.pop("image_size", None)
    kept = without_lost_objects(saved, keys)
    require_approved(kept, folder / CONFIG)
    config, _ = composer.compose(typed, _saved(composer, kept))

    was = dict(leaves(composer.compose(Layer(), _saved(composer, saved))[0]))
    changed = [".".join(map(str, path)) for path, value in leaves(without_objects(config)) if value != was.get(path)]
    for key in [*typed.choices, *changed]:
        if not f"{key}.".startswith(tuple(f"{each}." for each in RESUMABLE)):
            raise InputError(
                f"A resumed run cannot change {key}. To change it, start a new run with weights={folder / 'best.ckpt'}"
            )
    killed_at_the_start = not (folder / "last.ckpt").exists()
    source = _read_weights(config["weights"]) if killed_at_the_start else None
    return config | {"resume": str(folder), "chosen": chosen}, source


def _rounded(size: object) -> object:
    if size in (None, "auto"):
        return size
    return round_up(as_size(checked(size, ImageSize, "image_size")), SIZE_MULTIPLE)  # type: ignore[arg-type]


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


def last_checkpoint(run: str | None) -> "Checkpoint | None":
    return _read_weights(str(Path(run, "last.ckpt"))) if run and Path(run, "last.ckpt").exists() else None


def _read_weights(path: Any) -> "Checkpoint | None":
    if path is None:
        return None
    file = model_file(checked(path, Path, "weights"))

    from detector.models.checkpoint import read_checkpoint

    return read_checkpoint(file)

"""Train's config, and the layers that a new run's is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detector.api.config import Composer
from detector.api.data import DataKeys, saved_keys
from detector.api.layers import Draft, Layer
from detector.api.objects import without_lost_objects
from detector.api.resuming import resumed_config
from detector.api.train_layers import CONFIG, PARTS, is_saved_by_a_run, read_keys, run_layers, saved_layers, user_layer
from detector.coding import build_coder
from detector.core.checking import checked, plain
from detector.core.console import warn
from detector.core.errors import InputError
from detector.core.nested import Config
from detector.datasets.generated import BUILTIN
from detector.zoo.model_files import model_file

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint

DEFAULT_START = "yolox-nano"  # its licence must be a permissive one
PYRAMID = 3  # a neck that gives this many strides suits any head


@dataclass(frozen=True)
class _Request:
    """What the user's experiment, file and typed keys ask for. It decides which layers lie beneath them."""

    data: object
    weights: object
    qat: bool
    keeps_classes: bool
    parts: Config  # the file of each part that the user chose one for
    neck: object  # what head.neck= names
    takes_default_start: bool


def train_config(given: Mapping[str, Any]) -> tuple[Config, "Checkpoint | None"]:
    """The config for these keys, and the model that the run starts from."""
    keys = plain(given, keep_objects=True)
    composer = Composer("train", keys.pop("config_dir", None))
    file_keys, typed_keys = _file_and_typed_keys(keys)
    if (file_keys | typed_keys).get("resume") is None:
        return _new_run(composer, file_keys, typed_keys)
    config = resumed_config(composer, file_keys | typed_keys)
    has_begun = Path(config["resume"], "last.ckpt").exists()
    return config, None if has_begun else _read_weights(config["weights"])


def last_checkpoint(run: str | None) -> "Checkpoint | None":
    return _read_weights(str(Path(run, "last.ckpt"))) if run and Path(run, "last.ckpt").exists() else None


def _file_and_typed_keys(keys: Config) -> tuple[Config, Config]:
    """A run's keys count as a file's, even in detector.train(**that_yaml). Its repeat gets a folder of its own."""
    file = keys.pop("config", None)
    file_keys = {} if file is None else read_keys(checked(file, Path, "config"), "config")
    if is_saved_by_a_run(file_keys):
        return file_keys | {"out": None}, keys
    if is_saved_by_a_run(keys):
        is_taken = isinstance(keys.get("out"), str) and Path(keys["out"], CONFIG).exists()
        return keys | {"out": None} if is_taken else keys, {}
    if file_keys or keys.get("experiment"):
        return file_keys, keys
    return {}, {key: value for key, value in keys.items() if value is not None}  # None has nothing to undo


def _new_run(composer: Composer, file_keys: Config, typed_keys: Config) -> tuple[Config, "Checkpoint | None"]:
    name = typed_keys.pop("experiment", file_keys.pop("experiment", None))
    experiment = [] if name is None else [Layer(file=f"experiment/{composer.require_option('experiment', name)}")]
    typed = user_layer(composer, typed_keys)
    from_file = _file_layers(composer, without_lost_objects(file_keys, typed_keys), typed)
    request = _read_request(composer, [*experiment, *from_file], typed, name)
    weights = _default_start() if request.takes_default_start else request.weights
    source = _read_weights(weights)
    is_demo = request.data in (None, BUILTIN) and not request.qat and not experiment

    # The order of precedence. Each layer wins over the defaults and those before it, and typed keys win over all.
    layers = [
        *([Layer(file="experiment/builtin")] if is_demo else []),
        *([Layer(file="recipe/qat")] if request.qat else []),
        *(_weights_layers(composer, source, request) if source else []),
        *experiment,
        *from_file,
        Layer(choices=request.parts),  # so that a part which the experiment chose also replaces that of the weights
    ]
    draft = _with_a_neck(composer, composer.draft(layers, typed), request)
    config = composer.finish(draft)
    _require_effect_on_timm(config, typed)

    config["head"]["neck"] = config["neck"].get("name")
    experiments_epochs = config["trainer"].pop("max_epochs", config["epochs"])
    if not any("epochs" in layer.values for layer in (*from_file, typed)):
        config["epochs"] = experiments_epochs
    data = BUILTIN if config["data"] is None else config["data"]
    return config | {"data": data, "weights": weights, "chosen": draft.choices | {"experiment": name}}, source


def _file_layers(composer: Composer, keys: Config, typed: Layer) -> list[Layer]:
    """Typing another head= leaves the file's head out, and with it the neck that served it."""
    if isinstance(head := keys.get("head"), dict) and typed.choices.get("head") not in (None, head.get("name")):
        keys = {key: value for key, value in keys.items() if key not in ("head", "neck")}
    return run_layers(composer, keys) if is_saved_by_a_run(keys) else [user_layer(composer, keys)]


def _read_request(composer: Composer, layers: list[Layer], typed: Layer, experiment: object) -> _Request:
    """With the default parts taken away, any part that is left is one that the user asked for."""
    no_parts, no_heads_neck = Layer(choices=dict.fromkeys(PARTS)), Layer({"head": {"neck": None}})
    draft = composer.draft([no_parts, no_heads_neck, *layers], typed)
    keys = draft.config(resolve=("data", "weights", "pretrained", "qat", "keep_classes"))
    _require_sound_experiment(experiment, keys)
    qat, has_own_data = checked(keys["qat"], bool, "qat"), keys["data"] not in (None, BUILTIN)
    names_a_start = keys["weights"] is not None or keys["pretrained"] is not True or "backbone" in keys
    return _Request(
        data=keys["data"],
        weights=keys["weights"],
        qat=qat,
        keeps_classes=checked(keys["keep_classes"], bool, "keep_classes"),
        parts={part: draft.choices[part] for part in PARTS if draft.choices[part]},
        neck=checked(keys["head"], Config, "head").get("neck"),
        takes_default_start=has_own_data and not names_a_start and not qat,
    )


def _weights_layers(composer: Composer, source: "Checkpoint", request: _Request) -> list[Layer]:
    """What weights= brings. Only named fields are taken, so that a model file can set no other key."""
    card, keys = source.card, dict[str, Any](source.description.architecture.sections())
    keys["head"] |= {"resize": card.resize, "coder": card.constants, "merging": card.merging}
    keeps_head = request.parts.get("head") in (None, keys["head"]["name"])
    if "backbone" in request.parts or not (keeps_head or len(build_coder(card).strides) >= PYRAMID):
        del keys["neck"], keys["head"]["neck"]
    if source.description.data:  # it was trained here, at a size that the user chose
        keys["image_size"] = card.image_size
    if request.qat or request.keeps_classes:
        keys |= {"tile": card.tile_scale is not None, "tile_scale": card.tile_scale}
    if request.qat:  # it goes on from where the source stopped, on the same data
        keys |= {"thresholds": card.thresholds, "rename_classes": card.renamed_classes}
        data = saved_keys(source.description.data) if request.data is None else {}
        keys |= {key.name: data[key.name] for key in fields(DataKeys) if key.name in data}
    return saved_layers(composer, plain(keys), {})


def _with_a_neck(composer: Composer, draft: Draft, request: _Request) -> Draft:
    """`head.neck=` and `neck.name=` are other ways to say `neck=`. Where nothing says it, the head's file does."""
    config = draft.config(resolve=())
    present = checked(config.get("neck") or {}, Config, "neck").get("name")
    wanted = request.neck or present or config["head"].get("neck")
    if present and wanted == present and "name" not in draft.typed.values.get("neck", {}):
        return draft
    neck = Layer(choices={"neck": composer.require_option("neck", wanted)})
    return composer.draft([*draft.layers, neck], draft.typed)


def _require_sound_experiment(name: object, keys: Config) -> None:
    if "experiment" in keys:
        raise InputError(f"The first line of experiment/{name}.yaml must be: # @package _global_")
    if keys["resume"] is not None:
        raise InputError(f"experiment/{name}.yaml cannot set resume. Type resume= instead.")
    for group in (*PARTS, "optimizer"):
        if isinstance(keys.get(group), str):
            raise InputError(f"In experiment/{name}.yaml, write: defaults: [override /{group}: {keys[group]}]")


def _require_effect_on_timm(config: Config, typed: Layer) -> None:
    """A timm backbone has no width, depth or activation of its own. They reach only a neck's null options."""
    following = {key for key, value in config["neck"].items() if value is None}
    for key in typed.values.get("backbone", {}).keys() & {"width", "depth", "activation"} - following:
        if config["backbone"].get("family") == "timm":
            raise InputError(f"On a timm backbone, backbone.{key} is for the neck, and this neck does not follow it.")


def _default_start() -> str | None:
    try:
        model_file(Path(DEFAULT_START))
    except InputError as error:
        warn(f"{error} This run starts from an ImageNet backbone instead of {DEFAULT_START}.")
        return None
    return DEFAULT_START


def _read_weights(path: object) -> "Checkpoint | None":
    if path is None:
        return None
    file = model_file(checked(path, Path, "weights"))

    from detector.models.checkpoint import read_checkpoint

    return read_checkpoint(file)

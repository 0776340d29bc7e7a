"""A resumed run's config: its own config.yaml, with the few changes that leave it the same run."""

from pathlib import Path

from detector.api.config import Composer
from detector.api.layers import Layer
from detector.api.objects import require_approved, without_lost_objects, without_objects
from detector.api.train_layers import CONFIG, read_keys, run_layers, user_layer
from detector.core.card import ImageSize, as_size, round_up
from detector.core.checking import checked
from detector.core.errors import InputError
from detector.core.nested import Config, leaves, nested
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.zoo.model_files import portable

CHANGEABLE = (
    *("epochs", "patience", "trainer", "optimizer.learning_rate", "workers", "cache_gb", "validate_every"),
    *("data", "missing_labels", "unreadable_images", "doubtful_labels"),
    *("logger", "logger_options", "callbacks", "cuda_graph"),
)
MOVABLE = ("teacher", "extra_images")  # a run that has them may be told where they are now


def resumed_config(composer: Composer, keys: Config) -> Config:
    """The run's first command, given again with resume=, changes nothing and is accepted."""
    folder = _run_folder(keys)
    saved = read_keys(folder / CONFIG, "resume")
    chosen = checked(saved.get("chosen"), Config, f"chosen in {folder / CONFIG}")
    keys = {
        key: value
        for key, value in keys.items()
        if key not in ("resume", "out", "chosen") and value not in (None, chosen.get(key))
    }
    typed = _as_a_run_saves_it(user_layer(composer, keys), saved)
    usable = without_lost_objects(saved, keys)
    require_approved(usable, folder / CONFIG)

    config = composer.finish(composer.draft(run_layers(composer, usable), typed))
    before = composer.draft(run_layers(composer, saved), Layer()).config()
    changeable = (*CHANGEABLE, *(key for key in MOVABLE if saved.get(key)))
    for key in [*typed.choices, *_changed_keys(before, without_objects(config))]:
        if not any(key == each or key.startswith(f"{each}.") for each in changeable):
            raise InputError(
                f"A resumed run cannot change {key}. To change it, start a new run with weights={folder / 'best.ckpt'}"
            )
    return config | {"resume": str(folder), "chosen": chosen}


def _run_folder(keys: Config) -> Path:
    path = checked(keys["resume"], Path, "resume")
    if str(path).lower() in ("true", "false") and not path.exists():
        raise InputError("resume= takes a run's folder, as in resume=runs/train. For a new run, leave it out.")
    folder = path.parent if path.is_file() else path
    if (out := keys.get("out")) is not None and checked(out, Path, "out").resolve() != folder.resolve():
        raise InputError(f"A resumed run stays in {folder}. Leave out out=, or copy the folder first.")
    return folder


def _as_a_run_saves_it(typed: Layer, saved: Config) -> Layer:
    """A run saves absolute paths and fitted values. What only led to those must not count as a change."""
    values = nested({path: value for path, value in leaves(typed.values) if value is not None})
    for key in ("weights", "pretrained"):
        if isinstance(values.get(key), str) and values[key] != saved.get(key):
            values[key] = portable(checked(values[key], Path, key))
    if _rounded(values.get("image_size")) in ("auto", _rounded(saved.get("image_size"))):
        values.pop("image_size", None)
    return Layer(values, typed.choices)


def _rounded(size: object) -> object:
    if size in (None, "auto"):
        return size
    return round_up(as_size(checked(size, ImageSize, "image_size")), SIZE_MULTIPLE)  # type: ignore[arg-type]


def _changed_keys(before: Config, after: Config) -> list[str]:
    old_values = dict(leaves(before))
    return [".".join(map(str, path)) for path, value in leaves(after) if value != old_values.get(path)]

"""Callbacks and transforms: built from `_target_` entries, or given as Python objects."""

import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.utils import get_object, instantiate

from detector.api.layers import escaped
from detector.core.checking import checked
from detector.core.console import warn
from detector.core.errors import InputError, first_line
from detector.core.files import cache_folder
from detector.core.nested import Config

OBJECT_KEYS = ("callbacks", "transform")
_OBJECT = "_python_object_"  # stands for one in config.yaml


def with_objects(config: Config) -> Config:
    """The config with a list of callbacks and a transform. Nothing else in it is ever instantiated."""
    callbacks = config.get("callbacks") or []
    if isinstance(callbacks, dict) and "_target_" not in callbacks:
        callbacks = list(callbacks.values())
    entries = callbacks if isinstance(callbacks, list) else [callbacks]
    objects = {
        "callbacks": [_built("callbacks", entry) for entry in entries if entry is not None],
        "transform": None if config.get("transform") is None else _built("transform", config["transform"]),
    }
    for key in OBJECT_KEYS:
        if approval := _approval(config.get(key)):
            with suppress(OSError):  # with no cache, a resume asks again
                approval.parent.mkdir(parents=True, exist_ok=True)
                approval.touch()
    return config | objects


def without_objects(value: Any) -> Any:
    """As plain data, with each Python object's name in its place."""
    if isinstance(value, dict):
        return {key: without_objects(each) for key, each in value.items()}
    if isinstance(value, list):
        return [without_objects(each) for each in value]
    if isinstance(value, str | int | float | None):
        return value
    return {_OBJECT: getattr(value, "__qualname__", type(value).__qualname__)}


def without_lost_objects(saved: Config, given: Config) -> Config:
    """A saved config, less the Python objects that it could only name, and those that are `given` anew."""
    saved = {key: value for key, value in saved.items() if key not in OBJECT_KEYS or key not in given}
    if _OBJECT in repr(saved.get("transform")):
        raise InputError("That run's transform was a Python object. Give it again: detector.train(..., transform=...)")
    if _OBJECT in repr(saved.get("callbacks")):
        del saved["callbacks"]
        _warn_of_lost("callbacks")
    trainer = checked(saved.get("trainer", {}), Config, "trainer")
    lost = [key for key, value in trainer.items() if _OBJECT in repr(value)]
    for key in lost:
        if key not in given.get("trainer", ()):
            _warn_of_lost(key)
    return saved | {"trainer": {key: value for key, value in trainer.items() if key not in lost}}


def require_approved(saved: Config, file: Path) -> None:
    """A run's folder may come from a stranger, so resume= runs only the `_target_`s that this user has run before."""
    for key in OBJECT_KEYS:
        if (approval := _approval(saved.get(key))) and not approval.exists():
            raise InputError(
                f"The {key} in {file} would run code that you have not run before. "
                f"Read it, and if you trust it, add config={file}"
            )


def _warn_of_lost(key: str) -> None:
    warn(f"That run had Python objects as its {key}, which are left out until you give them again.")


def _approval(value: object) -> Path | None:
    """The file whose existence shows that the user has run these entries. None if they name no code."""
    text = json.dumps(without_objects(value))
    names_code = "_target_" in text or isinstance(value, str)
    return cache_folder() / "approved" / hashlib.sha256(text.encode()).hexdigest() if names_code else None


def _built(key: str, entry: object) -> object:
    try:
        if isinstance(entry, dict) and "_target_" in entry:
            entry = instantiate(escaped(entry), _convert_="all")
        elif isinstance(entry, str) and key == "transform":
            entry = get_object(entry)
    except (HydraException, ImportError, ValueError) as error:
        raise InputError(
            f"Cannot build {key}={entry}: {first_line(error.__cause__ or error)}\n"
            "Check its arguments, and that its module is installed or on PYTHONPATH."
        ) from None
    if isinstance(entry, str | int | float | list | dict) or (key == "transform" and not callable(entry)):
        raise InputError(f"Bad value for {key}: {entry}. Give a Python object, or {{_target_: package.Class, ...}}.")
    return entry

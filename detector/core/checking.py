"""Plain data from a user, checked against a dataclass's types."""

import math
import os
import re
import sys
import textwrap
from collections.abc import Mapping, Sequence, Set
from dataclasses import is_dataclass
from functools import reduce
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from detector.core.errors import InputError
from detector.core.urls import without_secrets

Settings = TypeVar("Settings")


def plain(value: Any, keep_objects: bool = False) -> Any:
    """A copy made of dicts, lists, text and numbers. `keep_objects` leaves a dataclass whole, as a callback must be."""
    if isinstance(value, os.PathLike):  # first, since a run's result is both a path and a dataclass
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Sequence | Set) and not isinstance(value, str | bytes):
        return [plain(item, keep_objects) for item in value]
    if isinstance(value, Mapping) or (is_dataclass(value) and not keep_objects):
        items = (value if isinstance(value, Mapping) else vars(value)).items()
        return {key: plain(item, keep_objects) for key, item in items}
    return value


def checked(values: Any, kind: type[Settings], prefix: str = "") -> Settings:
    """Build the dataclass from the values that it has fields for, or name the key that is wrong."""
    try:
        settings = msgspec.convert(values, kind, strict=False, dec_hook=_to_path)
    except msgspec.ValidationError as error:
        raise InputError(_bad_value(error, values, kind, prefix)) from None
    _require_finite(settings, prefix.rstrip("."))
    return settings


def _bad_value(error: msgspec.ValidationError, values: Any, kind: type, prefix: str) -> str:
    from detector.core.type_words import accepted_values

    problem, _, where = str(error).replace("`", "").partition(" - at ")
    path = [name for name in re.sub(r"key in |\$|\[.*", "", where).split(".") if name]
    key = (prefix + ".".join(path)).rstrip(".")
    is_about_value = problem.startswith(("Expected", "Invalid enum")) and not where.startswith("key in")
    if not is_about_value or not (accepted := accepted_values(kind, path)):
        message = f"Bad value for {key}: {problem}."
    else:
        given = reduce(lambda section, name: section[name], path, values)
        message = f"Bad value for {key}: {_quoted(given)}. Give {accepted}."
    is_misread = re.fullmatch(r"Expected str.*, got (bool|int|float)|Expected str", problem) and (
        not is_about_value or not accepted or "text" in accepted
    )
    return message + (" In a YAML file, quote a name such as 'no' or '007'." if is_misread else "")


def _quoted(value: object) -> str:
    return textwrap.shorten(without_secrets(repr(value)), 100, placeholder=" ...")


def _require_finite(value: object, key: str) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise InputError(f"Bad value for {key}: {value}. Give a finite number.")
    if isinstance(value, int) and abs(value) > sys.maxsize:
        raise InputError(f"Bad value for {key}: {value}. Give a smaller number.")
    if is_dataclass(value) and type(value).__module__.startswith("detector."):
        value = vars(value)
    if isinstance(value, dict):
        for name, item in value.items():
            _require_finite(item, f"{key}.{name}".lstrip("."))
    elif isinstance(value, list | tuple):
        for item in value:
            _require_finite(item, key)


def _to_path(kind: type, value: object) -> Path:
    if not isinstance(value, str) or not value or "\0" in value:
        raise TypeError("Expected a path")
    return Path(os.path.expanduser(value))  # noqa: PTH111 - Path's own fails on a name such as ~draft

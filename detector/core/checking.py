"""Plain data from a user, checked against a dataclass's types."""

import os
import re
from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from detector.core.errors import InputError

Settings = TypeVar("Settings")


def plain(value: Any) -> Any:
    """A copy made of dicts, lists, text and numbers alone."""
    if isinstance(value, os.PathLike):  # first, since a run's result is both a path and a dataclass
        return os.fspath(value)
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple | set):
        return [plain(item) for item in value]
    if isinstance(value, Mapping) or is_dataclass(value):
        return {key: plain(item) for key, item in (value if isinstance(value, Mapping) else vars(value)).items()}
    return value


def checked(values: Any, kind: type[Settings], prefix: str = "") -> Settings:
    """Build the dataclass from the values that it has fields for, or name the key that is wrong."""
    try:
        return msgspec.convert(values, kind, strict=False, dec_hook=_to_path)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        key = prefix + re.sub(r"`|\$\.?|\[.*", "", where)
        raise InputError(f"Bad value for {key.rstrip('.')}: {problem.replace('`', '')}.") from None


def _to_path(kind: type, value: object) -> Path:
    if not isinstance(value, str) or not value:
        raise TypeError("Expected a path")
    return Path(value).expanduser()

"""Plain data from a user, checked against a dataclass's types."""

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from detector.core.errors import InputError

Settings = TypeVar("Settings")


def plain(value: Any) -> Any:
    """Paths as text and NumPy values as Python's, however deeply nested."""
    return msgspec.to_builtins(value, enc_hook=_to_plain)


def checked(values: Any, kind: type[Settings], prefix: str = "") -> Settings:
    """Build the dataclass from the values that it has fields for, or name the key that is wrong."""
    try:
        return msgspec.convert(values, kind, strict=False, dec_hook=_to_path)
    except msgspec.ValidationError as error:
        problem, _, where = str(error).partition(" - at ")
        key = prefix + re.sub(r"`|\$\.?|\[.*", "", where)
        raise InputError(f"Bad value for {key.rstrip('.')}: {problem.replace('`', '')}.") from None


def _to_plain(value: object) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    if isinstance(value, Path):
        return str(value)
    raise InputError(f"A key cannot be given a {type(value).__name__}. Use numbers, text, lists or dicts.")


def _to_path(kind: type, value: object) -> Path:
    if not isinstance(value, str) or not value:
        raise TypeError("Expected a path")
    return Path(value).expanduser()

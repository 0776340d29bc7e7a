"""Command-line words as keys: Hydra's override grammar, except that paths and class names stay text."""

import csv
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException

from detector.core.errors import InputError

TEXT_KEYS = {"data", "weights", "model", "out", "source", "resume", "calibration", "font", "backbone.name"}
LIST_KEYS = {"classes", "drop_classes", "class_names", "labels"}
BY_CLASS_KEYS = {"rename_classes", "class_weights", "thresholds", "confidence", "merge"}


def parse_overrides(words: Sequence[str]) -> dict[str, Any]:
    keys = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals or not re.fullmatch(r"\+{0,2}\w.*", key):
            raise InputError(f"'{word}' is not of the form key=value. Quote a value that has spaces: data='my photos'")
        keys[key.lstrip("+")] = _value(key.lstrip("+"), text)
    return keys


def _value(key: str, text: str) -> Any:
    if text == "null":
        return None
    if (
        key in TEXT_KEYS
        or key.startswith("rename_classes.")
        or (key == "pretrained" and text.lower() not in ("true", "false"))
    ):
        return _unquoted(text)
    if key in LIST_KEYS:
        return [_unquoted(item) for item in _items(text)]
    if key in BY_CLASS_KEYS and text.startswith("{"):
        return dict(_pair(key, item) for item in _items(text))
    try:
        (parsed,) = OverridesParser.create().parse_overrides([f"key={text}"])
    except HydraException:
        raise InputError(
            f"Cannot read the value of {key}={text}. A list looks like [544,960], and text can be quoted."
        ) from None
    if parsed.is_sweep_override():
        raise InputError(f"{key}={text} lists several values. A list needs brackets: {key}=[{text}]")
    return parsed.value()


def _items(text: str) -> list[str]:
    inner = text[1:-1] if text[:1] + text[-1:] in ("[]", "{}") else text
    quote = "'" if re.search(r"(^|,)\s*'[^']*'\s*(,|$)", inner) else '"'
    return [
        item.strip()
        for row in csv.reader([inner], quotechar=quote, skipinitialspace=True)
        for item in row
        if item.strip()
    ]


def _pair(key: str, item: str) -> tuple[str, str]:
    name, colon, value = item.rpartition(":")
    if not colon:
        raise InputError(f"{key} takes pairs, as in {key}={{name:value}}, and '{item}' has no colon.")
    return _unquoted(name.strip()), _unquoted(value.strip())


def _unquoted(text: str) -> str:
    """Hydra's users quote twice by habit."""
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text

"""A command line's values: Hydra's override grammar, except that paths and class names need no quotes of their own."""

import csv
import os
import re
from collections.abc import Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Override
from hydra.errors import HydraException

from detector.api.config import BY_CLASS_KEYS, Composer
from detector.cli.slips import comma_slip
from detector.core.errors import InputError
from detector.core.urls import is_url

TEXT_KEY = re.compile(
    r"data|weights|model|out|source|resume|calibration|font|pretrained|config|config_dir|experiment"
    r"|rename_classes\..+|.+\.(name|project|dirpath|\w+_dir)"
)
LIST_KEYS = {"classes", "drop_classes", "class_names", "labels"}


def split_words(words: Sequence[str]) -> dict[str, str]:
    """The text of each key. Hydra's `+key=` and `++key=` are plain keys here, and its `~key` is `key=null`."""
    pairs = ((f"{word[1:]}=null" if re.fullmatch(r"~[\w.]+", word) else word).partition("=") for word in words)
    return {key.lstrip("+"): text for key, _, text in pairs}


def parse_value(key: str, text: str) -> Any:
    if text == "null":
        return None
    if key == "pretrained" and text.lower() in ("true", "false"):
        return text.lower() == "true"
    if key in LIST_KEYS or (key == "data" and text[:1] + text[-1:] == "[]" and not os.path.lexists(text)):
        return [_unquoted(item) for item in _items(text)]
    if TEXT_KEY.fullmatch(key):
        return _unquoted(text)
    if key in BY_CLASS_KEYS and text.startswith("{"):
        return dict(_pair(key, item) for item in _items(text))
    if (parsed := _parsed(key, text)) is None:
        return text
    if parsed.is_sweep_override():
        raise comma_slip(key, text)
    return parsed.value()


def alternatives(key: str, text: str, composer: Composer) -> list[str]:
    """The values that a sweep tries. A comma still joins class names, and belongs to a path that exists."""
    if key in ("out", "config_dir") or (key in LIST_KEYS and not text.startswith("[")):
        return [text]
    if TEXT_KEY.fullmatch(key) and os.path.lexists(text):
        return [text]
    is_call = re.fullmatch(r"(range|choice|glob|sort|shuffle|int|float|interval)\(.*\)", text)
    if is_call and (parsed := _parsed(key, text)) and parsed.is_sweep_override():
        if isinstance(pattern := parsed.value(), Glob):
            return pattern.filter(composer.options(key))
        if not parsed.is_discrete_sweep():
            raise InputError(f"{key}={text} has no end of values. List them, or use range(START,STOP,STEP).")
        return list(parsed.sweep_string_iterator())
    values: list[str] = []
    for part in _split_outside_brackets(text):
        if values and is_url(values[-1]) and not is_url(part) and not os.path.lexists(part):
            values[-1] += f",{part}"  # a comma in a password or a query
        else:
            values.append(part)
    return values


def _parsed(key: str, text: str) -> Override | None:
    """None for text that the grammar has no room for, such as `é` or `a=b`."""
    try:
        return OverridesParser.create().parse_override(f"key={text}")
    except (HydraException, ValueError):
        if text.startswith(("[", "{")):
            raise InputError(
                f"Cannot read the value of {key}={text}. A list looks like [544,960], and text can be quoted."
            ) from None
        return None


def _split_outside_brackets(text: str) -> list[str]:
    parts, depth = [""], 0
    for token in re.findall(r"""(?<![^,\[{:])(?:'[^']*'|"[^"]*")|.""", text, re.DOTALL):
        depth += (token in "[{(") - (token in "]})")
        if token == "," and depth <= 0:
            parts.append("")
        else:
            parts[-1] += token
    return parts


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

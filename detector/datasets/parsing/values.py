"""Single values from a label file: numbers, flags and names. A bad one is a ValueError that says why."""

import unicodedata
from typing import Any

MAX_NUMBER = 1e9
_FLAGS = dict.fromkeys(["1", "true", "yes"], True) | dict.fromkeys(
    ["0", "false", "no", "", "none", "unspecified"], False
)


def number(value: Any) -> float:
    try:
        parsed = float(value)
    except (ValueError, TypeError, OverflowError):
        hint = "; use a point for decimals and spaces between fields" if "," in str(value) else ""
        raise ValueError(f"{value!r:.40} is not a number{hint}") from None
    if -MAX_NUMBER < parsed < MAX_NUMBER:
        return parsed
    raise ValueError(f"{value!r:.40} is NaN, infinite or absurdly large")


def flag(value: Any) -> bool:
    known = _FLAGS.get(str(value).strip().lower())
    return number(value) != 0 if known is None else known


def class_name(value: Any) -> str:
    """A name without the differences that nobody can see."""
    if not isinstance(value, str | int | float) or not (name := " ".join(str(value).split())):
        raise ValueError("the class name is missing")
    if any(unicodedata.category(letter) in ("Cc", "Cs") for letter in name):
        raise ValueError(f"the class name {name!r:.40} is not text; save the file as UTF-8")
    return unicodedata.normalize("NFC", name.strip("\ufeff"))


def caseless(name: str) -> str:
    """What a name has in common with its spellings on Windows and macOS."""
    return unicodedata.normalize("NFC", name).casefold()

"""Command lines that are not key=value words, and what was meant by each."""

import os
import re
import shlex
from collections.abc import Collection, Sequence

from detector.core.errors import InputError
from detector.core.unknown_keys import advice_for, our_name
from detector.core.urls import is_url, shown

KEY_VALUE = re.compile(r"\+{0,2}\w[^=]*=.*|~[\w.]+", re.DOTALL)
LIST_KEYS = r"(image_size|imgsz|scales|flips|devices?|anchors|callbacks)$"
WHOLE_NUMBER_KEYS = r"(epochs|seed|batch_size|threads|workers|freeze)$"  # of those that are often swept
MODEL_SUFFIXES = (".ckpt", ".pt", ".onnx", ".tflite")


def is_well_formed(word: str) -> bool:
    return bool(KEY_VALUE.fullmatch(word)) and not is_url(word)


def slip_in(words: Sequence[str], known: Collection[str]) -> InputError:
    """For words of which at least one is not well formed. `known` are the command's keys."""
    index = next(index for index, word in enumerate(words) if not is_well_formed(word))
    word, before, after = words[index], words[:index], words[index + 1 :]
    if any("://" in each for each in before) and not word.startswith("--"):  # it may be the rest of a password
        return InputError("A word after the URL is not of the form key=value. Quote a URL that has spaces.")
    remedy = _as_rest_of_list(before, [word, *after]) or _as_key(word, after, known) or _as_value(word, before, known)
    return InputError(f"'{shown(word)}' is not of the form key=value. {remedy}")


def _as_rest_of_list(before: Sequence[str], rest: Sequence[str]) -> str | None:
    """`image_size=[640, 480]`, or `classes=cat, dog`."""
    if not before or not re.search(r"(,|[\[{(][^\]})]*)$", before[-1]):
        return None
    length = next((index for index, word in enumerate(rest) if is_well_formed(word)), len(rest))
    return f"Leave out the spaces: {shlex.quote(shown(before[-1] + ''.join(rest[:length])))}"


def _as_key(word: str, after: Sequence[str], known: Collection[str]) -> str | None:
    """`--epochs 3`, `--epochs=3`, `epochs 3`, `epochs = 3`, `epochs:3`, or `--tta`."""
    if not (parts := re.fullmatch(r"(-*)([a-zA-Z][\w.-]*)(?:[=:](?!//)(.*))?", word)):
        return None
    dashes, name, value = parts[1], parts[2].replace("-", "_"), parts[3]
    key = name if name in known else our_name(name, known)
    if not key:
        return (
            f"Keys have no dashes, and there is no key '{name}'. {advice_for(name, known)}".strip() if dashes else None
        )
    following = next((each.removeprefix("=") for each in after if each != "="), "")
    is_value = following and not following.startswith("--") and not is_well_formed(following)
    value = value or (following if is_value else "true")
    return f"Write {key if '=' in key else f'{key}={shlex.quote(shown(value))}'}"


def _as_value(word: str, before: Sequence[str], known: Collection[str]) -> str:
    """A value without its key, after a space, or as one of the files that the shell made of a pattern."""
    key, _, value = before[-1].partition("=") if before else ("", "", "")
    if key and not value:
        return f"Leave out the space: {key}={shlex.quote(shown(word))}"
    if word.lower().endswith(MODEL_SUFFIXES) and (key_for_it := our_name("model", known) or "model") in known:
        return f"Write {key_for_it}={shlex.quote(word)}"
    if key == "source" and os.path.lexists(value) and os.path.lexists(word):
        return "source= takes one path. For several files, give their folder or a pattern: 'source=photos/*.jpg'"
    given = {each.partition("=")[0] for each in before}
    wanted = next((each for each in ("source", "data") if each in known), None)
    if wanted and wanted not in given and (not key or is_url(word) or os.path.lexists(word)):
        return f"Write {wanted}={shlex.quote(shown(word))}"
    return f"Quote a value that has spaces: {key or 'out'}={shlex.quote(f'{value} {shown(word)}'.strip())}"


def comma_slip(key: str, text: str) -> InputError:
    """For a value with a comma outside brackets, which Hydra reads as a sweep."""
    if re.fullmatch(r"[1-9]\d{0,2}(,000)+", text):
        remedy = f"Write a number without commas: {key}={text.replace(',', '')}."
    elif re.search(LIST_KEYS, key):
        remedy = f"Write a list in brackets: '{key}=[{text}]'."
    elif re.fullmatch(r"-?\d,\d+(e-?\d+)?", text) and not re.search(WHOLE_NUMBER_KEYS, key):
        remedy = f"Write a decimal with a point: {key}={text.replace(',', '.')}."
    else:
        remedy = "Give one of them."
    return InputError(f"{key}={text} gives several values. {remedy} To try each value in turn, add --multirun.")

"""Telling a split from a name, and choosing one."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(names: Sequence[str]) -> str | None:
    """The split that a path's parts name: `valid` before `obj_test_data`, and neither for `train_val`."""
    for name in names:
        if split := SPLIT_WORDS.get(name.lower()):
            return split
    for name in reversed(names):
        mentioned = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
        if len(mentioned) == 1:
            return mentioned.pop()
    return None


def splits_of_folders(folders: set[Path]) -> dict[Path, str | None]:
    """Only what tells the folders apart counts: a dataset inside `my_test` is no test split."""
    shared = len(Path(os.path.commonpath(list(folders))).parts) if folders else 0
    return {folder: split_named(folder.parts[shared:]) for folder in folders}


def split_meant(dataset: Dataset, name: str) -> str:
    """The dataset's name for what `split=` asks for."""
    split = SPLIT_WORDS.get(name.lower(), name)
    if split == "test" and dataset.val_is_test:
        return "val"
    return next(iter(dataset.splits)) if split == "val" and len(dataset.splits) == 1 else split


def choose_split(dataset: Dataset, name: str) -> list[Sample]:
    split = split_meant(dataset, name)
    if split not in dataset.splits:
        raise InputError(f"{dataset.root} has no split '{name}'. Set split= to one of: {', '.join(dataset.splits)}.")
    if not dataset.splits[split]:
        raise InputError(
            f"No image in {dataset.root} is known to be new to this model. To score them all the same, set split=train."
        )
    return dataset.splits[split]

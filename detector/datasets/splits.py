"""Telling a split from a name, making one where there is none, and choosing one."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
VALIDATION_SHARE = 0.2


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


def with_validation(dataset: Dataset, seed: int) -> Dataset:
    """Hold out a fifth of the training images, unless there is a validation split already."""
    if "train" not in dataset.splits:
        raise InputError(f"{dataset.root} has no training split, only: {', '.join(dataset.splits)}.")
    if "val" in dataset.splits:
        return dataset
    samples = dataset.splits["train"]
    if len(samples) < 2:
        raise InputError(f"{dataset.root} has one image. Training and validation need one each.")

    def lot(sample: Sample) -> bytes:  # the same wherever the dataset lies, and in whatever order
        return hashlib.sha256(os.fsencode(f"{seed}/{os.path.relpath(sample.path, dataset.root)}")).digest()

    # Images with objects are drawn apart from the backgrounds, so that both sides get some.
    with_objects = [sample for sample in samples if not sample.ignored.all()]
    backgrounds = [sample for sample in samples if sample.ignored.all()]
    count = max(1, round(VALIDATION_SHARE * len(samples)))
    object_count = min(max(1, round(VALIDATION_SHARE * len(with_objects))), max(len(with_objects) - 1, 0))
    held_out = {
        *sorted(with_objects, key=lot)[:object_count],
        *sorted(backgrounds, key=lot)[: count - object_count],
    }
    splits = {
        "train": [sample for sample in samples if sample not in held_out],
        "val": [sample for sample in samples if sample in held_out],
    }
    note = f"No validation split: {len(held_out):,} of {len(samples):,} images are held out, by seed {seed}."
    return replace(dataset, splits=dataset.splits | splits, notes=[*dataset.notes, note])


def choose_split(dataset: Dataset, name: str) -> list[Sample]:
    split = SPLIT_WORDS.get(name.lower(), name)
    if split == "test" and dataset.val_is_test:
        split = "val"
    if split == "val" and len(dataset.splits) == 1:
        (split,) = dataset.splits
    if split not in dataset.splits:
        raise InputError(f"{dataset.root} has no split '{name}'. Set split= to one of: {', '.join(dataset.splits)}.")
    return dataset.splits[split]

"""Telling a split from a name, and choosing one."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from itertools import takewhile
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample

SPLITS = ("train", "val", "test")
SPLIT_WORDS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "eval"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# Words that say what a split's folder or file holds, and could not name a kind of object.
_FILLER = re.compile(
    r"(ann|anno|annotation|coco|data|dataset|det|dev|file|gt|image|img|instance|json|label|list|my|new|obj|part|photo"
    r"|picture|set|split|subset|voc|xml|yolo)s?"
)
_YEAR = re.compile(r"20\d\d$")


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def split_named(names: Sequence[str]) -> str | None:
    """The split that a path's parts hint at: `valid` before `obj_test_data`, and neither for `train_val`."""
    for name in names:
        if split := SPLIT_WORDS.get(_YEAR.sub("", name.lower())):
            return split
    return next(filter(None, map(_split_mentioned, reversed(names))), None)


def splits_of_folders(folders: set[Path], class_names: Collection[str] = ()) -> dict[Path, str | None]:
    """Only what tells the folders apart counts: a dataset inside `my_test` is no test split."""
    shared = len(Path(os.path.commonpath(list(folders))).parts) if folders else 0
    siblings = defaultdict(set)
    for folder in folders:
        for depth in range(shared, len(folder.parts)):
            siblings[folder.parts[:depth]].add(folder.parts[depth])
    classes = {tuple(words(name)) for name in class_names}
    splits = {(*parent, name) for parent, names in siblings.items() for name in _split_names(names, classes)}
    return {
        folder: split_named([name for depth, name in enumerate(folder.parts, 1) if folder.parts[:depth] in splits])
        for folder in folders
    }


def splits_of_files(files: Collection[Path]) -> dict[Path, str | None]:
    """By each file's own name, or else by its folder's."""
    by_folder = splits_of_folders({file.parent for file in files})
    stems = {file.stem for file in files}
    splits = _split_names(stems) | {stem for stem in stems if len(stems) == 1 and _ends_in_split_word(stem)}
    return {file: _split_mentioned(file.stem) if file.stem in splits else by_folder[file.parent] for file in files}


def _split_names(siblings: Collection[str], classes: Collection[tuple[str, ...]] = ()) -> set[str]:
    """Those of one folder's names that mean a split, unlike `test_tube` or `bullet_train`.

    A name with words of its own needs a sibling that bears it out: `cats_train` beside `cats_val`, or `val_night`
    in a folder that holds nothing but splits.
    """
    mentioned = {name: split for name in siblings if (split := _split_mentioned(name))}
    has_others = len(mentioned) < len(siblings)
    sure = set()
    for name, split in list(mentioned.items()):
        is_bare = all(word in SPLIT_WORDS or _FILLER.fullmatch(word) for word in words(name))
        if tuple(words(name)) in classes and split != "train" and (has_others or not is_bare):
            del mentioned[name]
        elif is_bare or words(name)[-1] == "val":
            sure.add(name)
    if sure and (not has_others or len({mentioned[name] for name in sure}) > 1):
        return set(mentioned)
    families = defaultdict(set)
    for name, split in mentioned.items():
        families[_family(name)].add(split)
    return sure | {name for name in mentioned if len(families[_family(name)]) > 1}


def _family(name: str) -> tuple[str, tuple[str, ...]]:
    """What `VisDrone-DET-train` shares with `VisDrone-DET-test-dev`, and `train_cats` with `val_cats`."""
    own = [word for word in words(name) if not _FILLER.fullmatch(word)]
    before = tuple(takewhile(lambda word: word not in SPLIT_WORDS, own))
    return ("before", before) if before else ("after", tuple(own[1:]))


def _split_mentioned(name: str) -> str | None:
    mentioned = {SPLIT_WORDS[word] for word in words(name) if word in SPLIT_WORDS}
    return mentioned.pop() if len(mentioned) == 1 else None


def _ends_in_split_word(name: str) -> bool:
    return _split_mentioned(name) is not None and words(name)[-1] in SPLIT_WORDS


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

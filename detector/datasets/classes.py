"""Keeping, dropping, renaming and matching classes, always by name."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from detector.core.errors import InputError, require_choice
from detector.datasets.dataset import EVERY_CLASS, Dataset, Sample
from detector.datasets.findings import NoLabelsError
from detector.datasets.parsing.values import caseless

NAMES_SHOWN = 10
_DROPPED = -2


def match_names(names: Sequence[str], other_names: Sequence[str]) -> list[int | None]:
    """Each name's index among the others: of the same name, or else of its only other spelling."""
    exact = {name: index for index, name in reversed(list(enumerate(other_names)))}
    unmatched, unclaimed = set(names) - exact.keys(), exact.keys() - set(names)
    ours, theirs = Counter(map(_loosely, unmatched)), Counter(map(_loosely, unclaimed))
    loose = {_loosely(name): exact[name] for name in unclaimed if ours[_loosely(name)] == theirs[_loosely(name)] == 1}
    return [exact.get(name, loose.get(_loosely(name))) for name in names]


def _loosely(name: str) -> str:
    """KITTI cannot have a space in a name, and has an underscore there."""
    return caseless(name).replace("_", " ")


def match_classes(dataset: Dataset, model_class_names: Sequence[str]) -> Dataset:
    """Number the dataset's classes as a model does."""
    new_ids = match_names(dataset.class_names, model_class_names)
    unknown = [name for name, new_id in zip(dataset.class_names, new_ids, strict=True) if new_id is None]
    if len(unknown) == len(new_ids):
        raise NoLabelsError(
            f"None of the dataset's classes ({some_names(dataset.class_names)}) is one of the model's "
            f"({some_names(model_class_names)}). Pair them with rename_classes=."
        )
    notes = [f"Classes that the model lacks, left out with their boxes: {some_names(unknown)}."] if unknown else []
    return renumbered(replace(dataset, notes=dataset.notes + notes), new_ids, model_class_names)


def select_classes(
    dataset: Dataset, keep: Sequence[str] | None, drop: Sequence[str], rename: Mapping[str, str]
) -> Dataset:
    """Rename once, then choose. A class can be chosen by its old name or its new one."""
    if keep is None and not drop and not rename:
        return dataset
    old_names = dataset.class_names
    renamed = {_spelt_as(name, old_names, "rename_classes"): new for name, new in rename.items()}
    new_name = {name: renamed.get(name, name) for name in old_names}
    known = list(dict.fromkeys([*old_names, *new_name.values()]))

    def meant_by(names: Sequence[str], key: str) -> list[str]:
        spelt = [_spelt_as(name, known, key) for name in names]
        return [old for name in spelt for old in [old for old, new in new_name.items() if new == name] or [name]]

    dropped = set(meant_by(drop, "drop_classes"))
    kept = dict.fromkeys(
        old for old in (old_names if keep is None else meant_by(keep, "classes")) if old not in dropped
    )
    if not kept:
        raise InputError(f"classes= and drop_classes= leave none of the classes: {some_names(old_names)}.")
    ids = {name: index for index, name in enumerate(dict.fromkeys(new_name[old] for old in kept))}
    return renumbered(dataset, [ids[new_name[old]] if old in kept else None for old in old_names], list(ids))


def _spelt_as(name: str, choices: Sequence[str], key: str) -> str:
    (index,) = match_names([name], choices)
    spelling = name if index is None else choices[index]
    require_choice(f"class in {key}=", spelling, choices)
    return spelling


def renumbered(dataset: Dataset, new_ids: Sequence[int | None], class_names: Sequence[str]) -> Dataset:
    """A class with no new id goes, with its boxes. So does a part that labels none of the classes that stay."""
    # EVERY_CLASS is -1, so it looks up the last entry: itself.
    table = np.array([*(_DROPPED if new_id is None else new_id for new_id in new_ids), EVERY_CLASS], np.int64)

    @cache
    def renumber_labelled(labelled: tuple[bool, ...]) -> tuple[bool, ...]:
        """A class that several were merged into is labelled where any of them was."""
        return tuple(np.isin(range(len(class_names)), table[np.flatnonzero(labelled)]).tolist())

    def renumber(sample: Sample) -> Sample:
        class_ids = table[sample.class_ids]
        kept = class_ids != _DROPPED
        areas = None if sample.areas is None else sample.areas[kept]
        return replace(
            sample,
            boxes=sample.boxes[kept],
            class_ids=class_ids[kept],
            ignored=sample.ignored[kept],
            areas=areas,
            labelled=sample.labelled and renumber_labelled(sample.labelled),
        )

    splits = {split: list(map(renumber, samples)) for split, samples in dataset.splits.items()}
    notes = dataset.notes
    kinds = {(each.part, each.labelled) for samples in splits.values() for each in samples}
    if idle := {part for part, _ in kinds if part} - {part for part, labelled in kinds if any(labelled or ())}:
        kept = {split: [each for each in samples if each.part not in idle] for split, samples in splits.items()}
        splits = {split: samples for split, samples in kept.items() if samples}
        notes = [*notes, *sorted(f"{part.name} labels none of these classes, and is left out." for part in idle)]
    return replace(dataset, class_names=tuple(class_names), splits=splits, notes=notes)


def some_names(names: Collection[str]) -> str:
    more = f" and {len(names) - NAMES_SHOWN} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(list(names)[:NAMES_SHOWN]) + more

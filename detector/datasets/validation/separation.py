"""A dataset's splits, with what a model trains on kept apart from what it is scored on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from detector.core.card import SeenImages
from detector.core.console import warn
from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.validation import likeness
from detector.datasets.validation.fingerprints import fingerprints
from detector.datasets.validation.holding_out import BACKGROUND, draw_sides
from detector.datasets.validation.lineage import RANKS, Lineage, Side
from detector.datasets.validation.summary import expand, summarise

MOST_COPIES_DROPPED = 0.5  # of the training images. If more are in val too, the user put them there on purpose.


@dataclass(frozen=True)
class TrainingData:
    dataset: Dataset  # with a train and a val split
    lineage: str  # for the checkpoint
    seen: SeenImages  # for the card


class _Split(NamedTuple):
    in_train: np.ndarray  # for each image
    in_val: np.ndarray
    lineage: Lineage  # with these images in it
    notes: list[str]


def separate_for_training(dataset: Dataset, lineage: Lineage) -> TrainingData:
    """`lineage` is that of the model that training starts from."""
    if "train" not in dataset.splits:
        raise InputError(f"{dataset.root} has no training split, only: {', '.join(dataset.splits)}.")
    samples = [*dataset.splits["train"], *dataset.splits.get("val", ())]
    prints = fingerprints(samples)
    in_train, in_val, lineage, notes = _split_parts(dataset, samples, prints, lineage)
    trained = lineage.records["print"][lineage.records["side"] == Side.TRAIN]
    unseen = prints[in_val & ~np.isin(prints["digest"], trained["digest"])]
    if alike := (likeness.nearest(unseen["look"], trained["look"])[0] < likeness.ALIKE).sum():
        notes.append(
            f"Validation images that look almost like a training image: {alike:,}. New scenes may score lower."
        )
    splits = {"train": list(compress(samples, in_train)), "val": list(compress(samples, in_val))}
    dataset = replace(dataset, splits=dataset.splits | splits, notes=[*dataset.notes, *notes])
    return TrainingData(dataset, lineage.to_text(), summarise(lineage, prints[in_train], prints[in_val]))


def separate_for_scoring(dataset: Dataset, record: Lineage | SeenImages, split: str) -> Dataset:
    """Leave what the model trained on out of the val or test split.

    A dataset with only a train split is divided into what the model trained on and the rest, which may be nothing.
    """
    is_own_split = split in dataset.splits
    samples = dataset.splits[split if is_own_split else "train"]
    prints = fingerprints(samples)
    lineage, presumed = (record, False) if isinstance(record, Lineage) else expand(record, prints, is_own_split)
    sides = lineage.sides_of(prints)
    seen = sides == Side.TRAIN if is_own_split else _seen_or_alike(samples, prints, sides, lineage)
    if not seen.any():
        if isinstance(record, SeenImages) and record.complete_below < RANKS and not is_own_split:
            warn("An export remembers only some of its training images. None of those is here, so all are scored.")
        return dataset

    splits = {split: list(compress(samples, ~seen))}
    if not is_own_split:
        splits["train"] = list(compress(samples, seen))
    elif not _has_objects(splits[split]).any() and not samples[0].part:
        _warn_of_memorisation(split)
        return dataset
    note = f"Left out of {split}: {seen.sum():,} of {len(samples):,} images, " + (
        "which this export cannot tell from its training images. Its checkpoint can."
        if presumed
        else "because the model trained on them or on their like."
    )
    return replace(dataset, splits=dataset.splits | splits, notes=[*dataset.notes, note])


def _split_parts(dataset: Dataset, samples: list[Sample], prints: np.ndarray, lineage: Lineage) -> _Split:
    """The parts' own splits come first. Each other part is then drawn, and its images follow any known copies."""
    parts = [part for part in dataset.parts() if part.splits.keys() & {"train", "val"}]
    if len(parts) == 1 and "val" not in dataset.splits:
        return _drawn_split(parts[0], prints, lineage)
    part_numbers = {sample: number for number, part in enumerate(parts) for sample in part.samples}
    part_of = np.array([part_numbers[sample] for sample in samples])
    in_train = np.arange(len(samples)) < len(dataset.splits["train"])
    in_val, notes = ~in_train, list[str]()
    if (own := np.isin(part_of, part_of[in_val])).any():
        split = _own_split(in_train[own], _has_objects(samples)[own], part_of[own], prints[own], lineage)
        in_train[own], in_val[own], lineage, notes = split
    if own.all():
        return _Split(in_train, in_val, lineage, notes)

    # A part may label anew the images that another keeps for testing.
    is_tested = likeness.originals(prints[~own], fingerprints(dataset.splits.get("test", []))) >= 0
    lineage = lineage.including(prints[~own][is_tested], Side.VAL)
    known = np.concatenate([prints, lineage.records["print"]])
    groups = likeness.groups(known["look"], in_sequence=0)
    for number in np.unique(part_of[~own]).tolist():
        # Only alike images bear on a part. Searching all the others for each part would take quadratic time.
        drawn = np.flatnonzero(part_of == number)
        alike = lineage.of_digests(known["digest"][np.isin(groups, groups[drawn])])
        in_train[drawn], in_val[drawn], alike, more = _drawn_split(parts[number], prints[drawn], alike)
        lineage, notes = lineage.including(alike.records["print"], alike.records["side"]), notes + more
    in_val &= lineage.sides_of(prints) != Side.TRAIN  # A part may have had to train on what an earlier one held out.
    return _Split(in_train, in_val, lineage, notes)


def recalled(seen: SeenImages, dataset: Dataset) -> Lineage:
    """What an export's summary says of those images of a dataset that a run could validate on."""
    has_val = "val" in dataset.splits
    return expand(seen, fingerprints(dataset.splits.get("val" if has_val else "train", [])), has_val)[0]


def _drawn_split(dataset: Dataset, prints: np.ndarray, lineage: Lineage) -> _Split:
    """One of several parts may go without validation images, since the others can have some."""
    samples = dataset.splits["train"]
    part = samples[0].part
    distinct, places = _distinct(samples, prints)
    if len(distinct) < 2 and not part:
        raise InputError(f"{dataset.root} has one image, copies aside. Training and validation need one each.")
    classes = np.full(len(distinct), BACKGROUND)
    np.maximum.at(classes, places, _rarest_classes(samples))
    has_objects = classes != BACKGROUND
    sides = draw_sides(prints[distinct], classes, lineage)
    if has_objects.any() and not has_objects[sides == Side.TRAIN].any():
        # These were all held out before. Some must now be trained on.
        trained = replace(lineage, records=lineage.records[lineage.records["side"] != Side.VAL])
        sides = draw_sides(prints[distinct], classes, trained)
    if has_objects.sum() > 1 and not has_objects[sides == Side.VAL].any() and not part:
        raise InputError(
            "The model that this run starts from, or its teacher, has trained on all that could validate it in "
            f"{dataset.root}. Add labelled images that it has not seen, give the dataset a val folder, or train "
            "without that weights= or teacher=."
        )

    in_train, in_val = sides[places] == Side.TRAIN, sides[places] == Side.VAL
    notes = [f"No validation split: {in_val.sum():,} of {len(samples):,} images are held out, by seed {lineage.seed}."]
    if unused := (~in_train & ~in_val).sum():
        notes.append(f"{unused:,} images look too like both a training and a validation image, and are left out.")
    return _Split(in_train, in_val, lineage.including(prints[distinct], sides), part.about(notes) if part else notes)


def _own_split(
    in_train: np.ndarray, has_objects: np.ndarray, part_of: np.ndarray, prints: np.ndarray, lineage: Lineage
) -> _Split:
    """An image in both splits leaves training, so that the score stays comparable, unless it was trained on before."""
    in_val, notes = ~in_train, []
    copies = in_train & (Lineage().including(prints[in_val], Side.VAL).sides_of(prints) == Side.VAL)
    copied, listed = (np.bincount(part_of, has_objects & each)[part_of] for each in (copies, in_train))
    overlap_is_deliberate = copied > MOST_COPIES_DROPPED * listed
    if (dropped := copies & ~overlap_is_deliberate & (lineage.sides_of(prints) != Side.TRAIN)).any():
        in_train = in_train & ~dropped
        notes.append(f"{dropped.sum():,} training images are copies of validation images, and are not trained on.")

    lineage = lineage.including(prints[in_train], Side.TRAIN)
    seen = in_val & (lineage.sides_of(prints) == Side.TRAIN)
    lineage = lineage.including(prints[in_val & ~seen], Side.VAL)
    if seen.any() and has_objects[in_val & ~seen].any():
        in_val &= ~seen
        notes.append(f"{seen.sum():,} validation images are or were trained on, and are left out of validation.")
    elif seen.any():
        _warn_of_memorisation("val")
    return _Split(in_train, in_val, lineage, notes)


def _seen_or_alike(samples: Sequence[Sample], prints: np.ndarray, sides: np.ndarray, lineage: Lineage) -> np.ndarray:
    """The images that the model knows and did not hold out, and the new ones that look like them."""
    seen, is_new = sides > Side.VAL, sides == Side.NEW
    if not is_new.any():
        return seen
    distinct, places = _distinct(samples, prints)
    alike = is_new & (lineage.group_sides(prints[distinct])[1][places] > Side.VAL)
    if alike.any() and is_new.all():  # such as new footage from the same camera
        warn(f"{alike.sum():,} of these images look much like training images. New scenes may score lower.")
        return seen
    return seen | alike


def _distinct(samples: Sequence[Sample], prints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One index for each digest, in name order with frame_9 before frame_10, and each sample's place among those."""
    names = [re.sub(r"\d+", lambda number: number[0].zfill(20), str(sample.path)) for sample in samples]
    digests, first = prints["digest"].tolist(), dict[int, int]()
    for index in sorted(range(len(names)), key=names.__getitem__):
        first.setdefault(digests[index], index)
    places = {digest: place for place, digest in enumerate(first)}
    return np.array(list(first.values())), np.array([places[digest] for digest in digests])


def _rarest_classes(samples: Sequence[Sample]) -> list[int]:
    present = [sorted(set(sample.class_ids[~sample.ignored].tolist())) for sample in samples]
    counts = Counter(chain.from_iterable(present))
    return [min(class_ids, key=counts.__getitem__, default=BACKGROUND) for class_ids in present]


def _has_objects(samples: Sequence[Sample]) -> np.ndarray:
    return np.array([not sample.ignored.all() for sample in samples], bool)


def _warn_of_memorisation(split: str) -> None:
    warn(f"The {split} split consists of training images. Its score shows what the model memorised, and no more.")

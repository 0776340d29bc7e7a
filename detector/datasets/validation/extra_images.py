"""Unlabelled images that join a training split, without any that would give a held-out image away."""

from dataclasses import replace
from itertools import compress
from pathlib import Path

import numpy as np

from detector.core.console import say
from detector.core.errors import InputError
from detector.core.images import find_images, image_size
from detector.datasets.dataset import Sample
from detector.datasets.validation import likeness
from detector.datasets.validation.fingerprints import fingerprints
from detector.datasets.validation.lineage import Lineage, Side
from detector.datasets.validation.separation import TrainingData
from detector.datasets.validation.summary import summarise

MOST_ALIKE = 0.5  # of the new images. If more look like held-out ones, they are a still camera's, and copies alone go


def admit(data: TrainingData, folder: Path) -> tuple[TrainingData, list[Sample]]:
    """The data with a record of the folder's images that may be trained on, and those images."""
    splits, extra = data.dataset.splits, _read_unlabelled(folder)
    prints, train, val = fingerprints(extra), fingerprints(splits["train"]), fingerprints(splits["val"])
    others = [sample for name, samples in splits.items() if name not in ("train", "val") for sample in samples]
    held_out = np.concatenate([val, fingerprints(others)])

    is_held_out = _copies(prints, held_out)
    is_first = np.isin(range(len(prints)), np.unique(prints["digest"], return_index=True)[1])
    is_new = is_first & ~is_held_out & (likeness.originals(prints, train) < 0)
    groups = likeness.groups(np.concatenate([held_out["look"], prints["look"]]), in_sequence=0)
    is_alike = is_new & np.isin(groups[len(held_out) :], groups[: len(held_out)])
    if is_alike.sum() <= MOST_ALIKE * is_new.sum():
        is_held_out, is_new = is_held_out | is_alike, is_new & ~is_alike
    elif is_alike.any():
        say(f"Extra images that look like a validation or test image: {is_alike.sum():,}. New scenes may score lower.")

    left_out = {
        "are, or look like, validation or test images": is_held_out.sum(),
        "repeat a training image or each other": (~is_held_out & ~is_new).sum(),
    }
    reasons = " and ".join(f"{count:,} {reason}" for reason, count in left_out.items() if count)
    if not is_new.any():
        raise InputError(f"extra_images={folder} adds nothing: of its {len(extra):,} images, {reasons}.")
    if reasons:
        say(f"Of the {len(extra):,} images in {folder}, {reasons}. They are left out.")
    lineage = Lineage.from_text(data.lineage, folder).including(prints[is_new], Side.TRAIN)
    seen = summarise(lineage, np.concatenate([train, prints[is_new]]), val)
    return replace(data, lineage=lineage.to_text(), seen=seen), list(compress(extra, is_new))


def _copies(prints: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """Either way round, since a held-out image that passes for a copy of a trained one is no longer scored."""
    return (likeness.originals(prints, held_out) >= 0) | np.isin(
        range(len(prints)), likeness.originals(held_out, prints)
    )


def _read_unlabelled(folder: Path) -> list[Sample]:
    if not folder.is_dir() or not (paths := find_images(folder)):
        raise InputError(f"extra_images= takes a folder of images, and {folder} is not one.")
    no_labels = np.zeros((0, 4), np.float32), np.zeros(0, np.int64), np.zeros(0, bool)
    return [Sample(path, *image_size(path), *no_labels) for path in paths]

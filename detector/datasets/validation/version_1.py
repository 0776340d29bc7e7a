"""The lineage of a model of format version 1, which recorded only its images' names and a seed."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np

from detector.core.card import HeldOut, ModelCard
from detector.core.console import warn
from detector.core.images import image_size
from detector.datasets.classes import match_names
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.validation.fingerprints import fingerprints
from detector.datasets.validation.lineage import Lineage, Side

VALIDATION_SHARE = 0.2


def recall(model: Path, card: ModelCard, dataset: Dataset, candidates: Iterable[Dataset]) -> Lineage:
    """From the run's split.json, or else from the first of the candidates that the model's names fit.

    If that leaves training images unaccounted for, any unknown image of an unsplit dataset may be one of them.
    """
    samples = dataset.samples
    if listed := card.held_out and _read_split_file(model.with_name("split.json"), card.held_out):
        train, val = (_find(paths, samples) for paths in listed)
        lineage, is_whole = _lineage(chain(*train), chain(*val), card.held_out), all(train)
    elif split := next(filter(None, (_redraw(candidate, card.held_out) for candidate in candidates)), None):
        lineage, is_whole = _lineage(*split, card.held_out), True
    else:
        lineage, is_whole = Lineage(), card.held_out is None

    shares_classes = any(index is not None for index in match_names(dataset.class_names, card.class_names))
    unsplit = [sample for part in dataset.parts() if "val" not in part.splits for sample in part.samples]
    if is_whole or not unsplit or not shares_classes:
        return lineage
    prints = fingerprints(unsplit)
    if (unknown := lineage.sides_of(prints) == Side.NEW).any():
        warn(
            f"{model} is of an older format, which knew its training images only by name, and those are not all "
            f"here. So {unknown.sum():,} images count as trained on. A val folder of new images is used as it is."
        )
    return lineage.including(prints[unknown], Side.TRAIN)


def _lineage(train: Iterable[Sample], val: Iterable[Sample], held_out: HeldOut | None) -> Lineage:
    lineage = Lineage(held_out.seed if held_out else 0).including(fingerprints(list(val)), Side.VAL)
    return lineage.including(fingerprints(list(train)), Side.TRAIN)


def _read_split_file(file: Path, held_out: HeldOut) -> tuple[list[Path], list[Path]] | None:
    """None if there is none, or it is another run's."""
    try:
        listed = msgspec.json.decode(file.read_bytes(), type=dict[str, list[str]])
        train, val = (list(map(Path, listed[split])) for split in ("train", "val"))
    except (OSError, msgspec.MsgspecError, KeyError):
        return None
    return (train, val) if _names_digest([*train, *val]) == held_out.fingerprint else None


def _find(paths: list[Path], samples: Sequence[Sample]) -> list[list[Sample]]:
    """For each path, the image that is still there, or else the samples whose paths end most like it."""
    by_ending: dict[tuple[str, ...], list[Sample]] = {}
    for sample in samples:
        for ending in _endings(sample.path):
            by_ending.setdefault(ending, []).append(sample)

    def find(path: Path) -> list[Sample]:
        if path.is_file():
            return [Sample(path, *image_size(path), np.zeros((0, 4)), np.zeros(0, int), np.zeros(0, bool))]
        return next((by_ending[ending] for ending in _endings(path) if ending in by_ending), [])

    return [find(path) for path in paths]


def _redraw(dataset: Dataset, held_out: HeldOut | None) -> tuple[list[Sample], list[Sample]] | None:
    """The training and validation images as version 1 chose them. None if the images' names have changed."""
    samples = dataset.splits.get("train", [])
    if held_out is None:
        return samples, dataset.splits.get("val", [])
    if _names_digest(sample.path for sample in samples) != held_out.fingerprint:
        return None

    def rank(sample: Sample) -> bytes:
        return hashlib.sha256(os.fsencode(f"{held_out.seed}/{os.path.relpath(sample.path, dataset.root)}")).digest()

    with_objects = sorted((sample for sample in samples if not sample.ignored.all()), key=rank)
    backgrounds = sorted((sample for sample in samples if sample.ignored.all()), key=rank)
    count = max(1, round(VALIDATION_SHARE * len(samples)))
    object_count = min(max(1, round(VALIDATION_SHARE * len(with_objects))), max(len(with_objects) - 1, 0))
    val = {*with_objects[:object_count], *backgrounds[: count - object_count]}
    return [sample for sample in samples if sample not in val], list(val)


def _names_digest(paths: Iterable[Path]) -> str:
    names = sorted(path.name for path in paths)
    return hashlib.sha256("\n".join(names).encode(errors="replace")).hexdigest()[:16]


def _endings(path: Path) -> Iterator[tuple[str, ...]]:
    """From the whole path down to the file's name."""
    return (path.parts[start:] for start in range(len(path.parts)))

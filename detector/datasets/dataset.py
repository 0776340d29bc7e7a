"""A dataset in memory: the same whatever format it was read from."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

EVERY_CLASS = -1


class Part(NamedTuple):
    """One of several datasets that are read as one."""

    name: str
    root: Path
    format: str
    val_is_test: bool

    def about(self, notes: Iterable[str]) -> list[str]:
        return [f"{self.name}: {note}" for note in notes]


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """One image and its labels, in the pixels of the upright image."""

    path: Path
    height: int
    width: int
    boxes: np.ndarray  # (N, 4) float32: x1, y1, x2, y2
    class_ids: np.ndarray  # (N,) int64; an ignore region may have EVERY_CLASS
    ignored: np.ndarray  # (N,) bool: crowd, difficult or DontCare
    areas: np.ndarray | None = None  # (N,) where the format states them; they sort objects by size in mAP
    labelled: tuple[bool, ...] | None = None  # by class id: whether this image's objects of it have boxes. None for all
    part: Part | None = None


@dataclass(frozen=True)
class Dataset:
    root: Path
    format: str
    class_names: tuple[str, ...]
    splits: dict[str, list[Sample]]
    notes: list[str] = field(default_factory=list)
    val_is_test: bool = False  # the files have no validation split, so "val" holds their test split
    stated_ids: dict[str, int] = field(default_factory=dict)  # by class name: the ids in the dataset's own files

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.splits.values() for sample in samples]

    @property
    def image_counts(self) -> str:
        return ", ".join(f"{len(samples)} {split}" for split, samples in self.splits.items())

    def parts(self) -> list["Dataset"]:
        """Each dataset that this one combines, in this one's classes. A plain dataset is its only part."""
        by_part: dict[Part, dict[str, list[Sample]]] = {}
        for split, samples in self.splits.items():
            for sample in samples:
                if sample.part is None:
                    return [self]
                by_part.setdefault(sample.part, {}).setdefault(split, []).append(sample)
        return [
            Dataset(part.root, part.format, self.class_names, splits, val_is_test=part.val_is_test)
            for part, splits in by_part.items()
        ]

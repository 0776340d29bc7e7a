"""A dataset in memory: the same whatever format it was read from."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

EVERY_CLASS = -1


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


@dataclass(frozen=True)
class Dataset:
    root: Path
    format: str
    class_names: tuple[str, ...]
    splits: dict[str, list[Sample]]
    notes: list[str] = field(default_factory=list)
    val_is_test: bool = False  # the files have no validation split, so "val" holds their test split

    @property
    def samples(self) -> list[Sample]:
        return [sample for samples in self.splits.values() for sample in samples]

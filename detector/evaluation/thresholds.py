"""Precision, recall and F1 at each threshold, and the thresholds to choose."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from detector.datasets.dataset import Sample
from detector.evaluation.matching import Verdicts, object_classes

THRESHOLDS = np.arange(1, 100) / 100
ENOUGH_LABELS = 20  # with fewer, the best threshold is mostly chance
LOWEST_TRUSTED = 0.05  # a class that is barely learned would get its best F1 from a flood of boxes


@dataclass(frozen=True)
class OperatingPoint:
    threshold: float
    precision: float
    recall: float
    f1: float


@dataclass(frozen=True)
class Sweep:
    """How many boxes reach each of `THRESHOLDS`, and how many of those are right."""

    boxes: np.ndarray
    right: np.ndarray
    labels: int

    @classmethod
    def of(cls, verdicts: Verdicts, labels: int) -> Self:
        scores = verdicts.found.scores
        return cls(_reaching(scores), _reaching(scores[verdicts.correct]), labels)

    @property
    def f1(self) -> np.ndarray:
        return 2 * self.right / np.maximum(self.boxes + self.labels, 1)

    def best(self, lowest: float = 0.0) -> OperatingPoint | None:
        """The highest F1, or None if no box is right. No box was looked for below the score `lowest`."""
        f1 = self.f1 * (THRESHOLDS.astype(np.float32) >= np.float32(lowest))
        if not f1.any():
            return None
        ties = np.flatnonzero(f1 == f1.max())
        index = ties[len(ties) // 2]  # the middle of a plateau leaves room on both sides
        right = int(self.right[index])
        return OperatingPoint(
            float(THRESHOLDS[index]), right / int(self.boxes[index]), right / self.labels, float(f1[index])
        )


def sweep_classes(samples: Sequence[Sample], verdicts: Verdicts, class_names: Sequence[str]) -> dict[str, Sweep]:
    """As in mAP, a class with no label is left out: the dataset may not label it at all."""
    class_ids, counts = np.unique(object_classes(samples), return_counts=True)
    return {
        class_names[class_id]: Sweep.of(verdicts[verdicts.found.class_ids == class_id], labels)
        for class_id, labels in zip(class_ids, counts.tolist(), strict=True)
    }


def pooled(sweeps: Collection[Sweep]) -> Sweep:
    """For one threshold that all these classes share."""
    boxes, right = np.sum([(each.boxes, each.right) for each in sweeps], axis=0)
    return Sweep(boxes, right, sum(each.labels for each in sweeps))


def trusted_thresholds(sweeps: Mapping[str, Sweep]) -> dict[str, float]:
    """Each class's best if it has enough labels, or else the best for all classes, if they have enough together."""

    def trusted(sweep: Sweep) -> float | None:
        best = sweep.best()  # the one that `evaluate` shows
        if best and best.threshold < LOWEST_TRUSTED:
            best = sweep.best(LOWEST_TRUSTED)
        return best.threshold if best and sweep.labels >= ENOUGH_LABELS else None

    shared = trusted(pooled(sweeps.values()))
    return {name: threshold for name, sweep in sweeps.items() if (threshold := trusted(sweep) or shared)}


def _reaching(scores: np.ndarray) -> np.ndarray:
    return len(scores) - np.searchsorted(np.sort(scores), THRESHOLDS.astype(np.float32))

"""Which detection found which object."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.datasets.dataset import EVERY_CLASS, Sample

MATCH_IOU = 0.5
UNMATCHED = -1


def match(overlaps: np.ndarray, least: float = MATCH_IOU) -> np.ndarray:
    """Each row in turn takes the free column that it overlaps most, if by enough."""
    overlaps = overlaps.copy()
    columns = np.full(len(overlaps), UNMATCHED)
    for row in np.flatnonzero((overlaps >= least).any(axis=1)):
        column = overlaps[row].argmax()
        if overlaps[row, column] >= least:
            columns[row] = column
            overlaps[:, column] = 0
    return columns


@dataclass(frozen=True)
class Verdicts:
    """The detections of a split that count, image after image, and whether each is right."""

    found: Detections
    correct: np.ndarray
    images: np.ndarray  # the index of each one's sample

    def __getitem__(self, selection: np.ndarray) -> Self:
        return type(self)(self.found[selection], self.correct[selection], self.images[selection])


def judge(samples: Sequence[Sample], found: Sequence[Detections]) -> Verdicts:
    """A box is right if it is the best-scored one on an object of its class. A miss in an ignore region is left out."""
    counted, correct = zip(*(_judge(sample, each) for sample, each in zip(samples, found, strict=True)), strict=True)
    images = np.repeat(np.arange(len(samples)), [len(each) for each in counted])
    return Verdicts(Detections.concatenate(counted), np.concatenate(correct), images)


def checkable(sample: Sample, found: Detections) -> Detections:
    """Where a class is not labelled, a box of it is neither right nor wrong."""
    return found if sample.labelled is None else found[np.array(sample.labelled)[found.class_ids]]


def object_classes(samples: Sequence[Sample]) -> np.ndarray:
    return np.concatenate([sample.class_ids[~sample.ignored] for sample in samples])


def of_labelled_classes(samples: Sequence[Sample], verdicts: Verdicts) -> Verdicts:
    return verdicts[np.isin(verdicts.found.class_ids, object_classes(samples))]


def confusion_matrix(samples: Sequence[Sample], verdicts: Verdicts, class_count: int) -> np.ndarray:
    """[true class, found class], with background last."""
    confusion = np.zeros((class_count + 1, class_count + 1), int)
    starts = np.searchsorted(verdicts.images, np.arange(len(samples) + 1))
    for sample, start, end in zip(samples, starts, starts[1:], strict=False):
        found, true_ids = verdicts.found[start:end], sample.class_ids[~sample.ignored]
        objects_of = match(geometry.ious(found.boxes, sample.boxes[~sample.ignored]))
        np.add.at(confusion, (np.append(true_ids, class_count)[objects_of], found.class_ids), 1)
        np.add.at(confusion[:, -1], np.delete(true_ids, objects_of[objects_of != UNMATCHED]), 1)
    return confusion


def mistakes_by_image(samples: Sequence[Sample], verdicts: Verdicts) -> np.ndarray:
    """Missed objects plus false boxes."""
    objects = np.array([(~sample.ignored).sum() for sample in samples])
    false, right = (np.bincount(verdicts.images[verdicts.correct == each], minlength=len(samples)) for each in (0, 1))
    return objects - right + false


def _judge(sample: Sample, found: Detections) -> tuple[Detections, np.ndarray]:
    found = checkable(sample, found)
    same_class = (found.class_ids[:, None] == sample.class_ids) | (sample.class_ids == EVERY_CLASS)
    hits = match(geometry.ious(found.boxes, sample.boxes) * (same_class & ~sample.ignored)) != UNMATCHED
    if not sample.ignored.any():
        return found, hits
    inside = geometry.intersections(found.boxes, sample.boxes) >= MATCH_IOU * geometry.areas(found.boxes)[:, None]
    counts = hits | ~(inside & same_class & sample.ignored).any(axis=1)
    return found[counts], hits[counts]

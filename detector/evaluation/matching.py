"""Which detection found which object, and what follows: confusions, the best threshold, the worst images."""

from collections.abc import Sequence
from dataclasses import dataclass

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
class Mistakes:
    thresholds: np.ndarray
    f1: np.ndarray  # at each threshold
    best_confidence: float
    confusion: np.ndarray  # at the best confidence: [true class, found class], with background last
    per_image: np.ndarray  # missed objects plus false boxes, at the best confidence


def analyse(samples: Sequence[Sample], found: Sequence[Detections], class_count: int) -> Mistakes:
    judged = [_judge(sample, each) for sample, each in zip(samples, found, strict=True)]
    scores = np.concatenate([each.scores for each, _ in judged])
    correct = np.concatenate([hits for _, hits in judged])
    objects = sum(int((~sample.ignored).sum()) for sample in samples)
    thresholds = np.arange(1, 100) / 100
    f1 = np.array([2 * correct[scores >= t].sum() / max((scores >= t).sum() + objects, 1) for t in thresholds])
    best_confidence = float(thresholds[f1.argmax()])

    confusion = np.zeros((class_count + 1, class_count + 1), int)
    per_image = []
    for sample, (each, hits) in zip(samples, judged, strict=True):
        confident = each.scores >= best_confidence
        each, true_ids = each[confident], sample.class_ids[~sample.ignored]
        per_image.append(len(true_ids) + len(each) - 2 * hits[confident].sum())
        objects_of = match(geometry.ious(each.boxes, sample.boxes[~sample.ignored]))
        np.add.at(confusion, (np.append(true_ids, class_count)[objects_of], each.class_ids), 1)
        np.add.at(confusion[:, -1], np.delete(true_ids, objects_of[objects_of != UNMATCHED]), 1)
    return Mistakes(thresholds, f1, best_confidence, confusion, np.array(per_image))


def _judge(sample: Sample, found: Detections) -> tuple[Detections, np.ndarray]:
    """The detections that count, which leaves out misses inside an ignore region, and which of them are right."""
    same_class = (found.class_ids[:, None] == sample.class_ids) | (sample.class_ids == EVERY_CLASS)
    hits = match(geometry.ious(found.boxes, sample.boxes) * (same_class & ~sample.ignored)) != UNMATCHED
    inside = geometry.intersections(found.boxes, sample.boxes) >= MATCH_IOU * geometry.areas(found.boxes)[:, None]
    counts = hits | ~(inside & same_class & sample.ignored).any(axis=1)
    return found[counts], hits[counts]

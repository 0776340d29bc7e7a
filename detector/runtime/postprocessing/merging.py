"""Turning the many candidates for an object into one box. Classes never affect each other."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from detector.core import boxes as geometry
from detector.core.card import MergeMethod, Merging
from detector.core.detections import Detections
from detector.core.errors import InputError

MOST_CANDIDATES = 30_000
MOST_CLUSTERED = 3_000  # for each class: DBSCAN compares every pair
CANDIDATES_PER_BOX = 10  # these limits rise towards this many for each of a larger max_detections
BLOCK = 256


def merge(candidates: Detections, merging: Merging, methods: Sequence[MergeMethod] | None = None) -> Detections:
    """Best first. `methods`, one for each class, overrides the merging's own."""
    if methods is not None:
        of_candidates = np.array(methods)[candidates.class_ids]
        parts = [
            merge(candidates[of_candidates == name], replace(merging, method=name)) for name in sorted(set(methods))
        ]
        return Detections.concatenate(parts).best(merging.max_detections)
    if merging.method == "none":
        return candidates.best(merging.max_detections)
    if merging.method != "nms":
        most = min(max(MOST_CLUSTERED, CANDIDATES_PER_BOX * merging.max_detections), MOST_CANDIDATES)
        clusters = [
            cluster
            for class_id in np.unique(candidates.class_ids)
            for cluster in _clusters(candidates[candidates.class_ids == class_id].best(most), merging)
        ]
        if merging.method == "dbscan":
            return Detections.concatenate([_weighted_mean(cluster) for cluster in clusters]).best(
                merging.max_detections
            )
        candidates = Detections.concatenate(clusters)
    return nms(candidates, merging.iou, merging.max_detections)


def nms(candidates: Detections, iou: float, limit: int) -> Detections:
    """Greedy NMS. No box can suppress a better one, so it looks only as far down as it must to fill the limit."""
    if len(candidates) < 2:
        return candidates
    depth, deepest = 2 * limit, max(MOST_CANDIDATES, CANDIDATES_PER_BOX * limit)
    while True:
        best = _best(candidates.scores, depth)
        boxes = geometry.to_xywh(candidates.boxes.take(best, axis=0).astype(np.float64))
        kept = np.concatenate([_survivors(boxes, members, iou) for members in _by_class(candidates.class_ids[best])])
        if len(kept) >= limit or depth >= min(len(candidates), deepest):
            kept.sort()
            return candidates[best[kept[:limit]]]
        depth = min(3 * depth, deepest)


def _best(scores: np.ndarray, count: int) -> np.ndarray:
    """Their indices, best first."""
    if len(scores) <= 2 * count:
        return (-scores).argsort(kind="stable")[:count]
    near = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
    return near[(-scores[near]).argsort(kind="stable")[:count]]


def in_blocks(found: Detections) -> list[Detections]:
    """Slices to compare with other boxes in turn, since all pairs of a dense scene would not fit in memory."""
    return [found[start : start + BLOCK] for start in range(0, max(len(found), 1), BLOCK)]


def _by_class(class_ids: np.ndarray) -> list[np.ndarray]:
    order, ends = class_ids.argsort(kind="stable"), itertools.accumulate(np.bincount(class_ids).tolist(), initial=0)
    return [order[start:end] for start, end in itertools.pairwise(ends) if end > start]


def _survivors(boxes: np.ndarray, members: np.ndarray, iou: float) -> np.ndarray:
    if len(members) == 1:
        return members
    ranks = np.arange(len(members), 0, -1, dtype=np.float32)  # OpenCV would drop a score of zero
    return members[cv2.dnn.NMSBoxes(boxes.take(members, axis=0), ranks, 0, iou)]  # type: ignore[arg-type]


def _clusters(candidates: Detections, merging: Merging) -> list[Detections]:
    """DBSCAN on 1 - IoU, each candidate weighing its score. Noise is dropped."""
    try:
        from scipy import sparse
        from sklearn.cluster import dbscan
    except ImportError:
        raise InputError(f"merge={merging.method} needs scikit-learn: pip install scikit-learn") from None

    # Only neighbours are stored, all at one distance, so that memory does not grow with the square.
    near = (1 - geometry.ious(block.boxes, candidates.boxes) <= merging.eps for block in in_blocks(candidates))
    distances = sparse.vstack([sparse.csr_matrix(block, dtype=np.float32) for block in near]) * (merging.eps / 2)
    weights = candidates.scores / merging.min_coverage
    _, labels = dbscan(distances, eps=merging.eps, min_samples=1, metric="precomputed", sample_weight=weights)
    return [candidates[labels == label] for label in range(labels.max() + 1)]


def _weighted_mean(cluster: Detections) -> Detections:
    """The score is the best member's. A sum, as in TAO, would leave 0..1 and favour large objects."""
    return cluster[:1].with_boxes(np.average(cluster.boxes, axis=0, weights=cluster.scores + 1e-12)[None])


def fuse(views: Sequence[Detections], merging: Merging) -> Detections:
    """Weighted box fusion of each view's merged boxes: an object's box and score are averaged over the views."""
    members = Detections.concatenate(views)
    leaders = nms(members, merging.iou, len(members))
    if not len(leaders):
        return leaders
    overlaps = (
        geometry.ious(block.boxes, leaders.boxes) * (block.class_ids[:, None] == leaders.class_ids)
        for block in in_blocks(members)
    )
    leader_of = np.concatenate([block.argmax(axis=1) for block in overlaps])
    view_of = np.repeat(np.arange(len(views)), [len(view) for view in views])
    weights = members.scores.astype(np.float64) + 1e-12
    boxes = np.zeros((len(leaders), 4))
    np.add.at(boxes, leader_of, members.boxes * weights[:, None])
    boxes /= np.maximum(np.bincount(leader_of, weights, len(leaders)), 1e-12)[:, None]
    scores = np.zeros((len(leaders), len(views)), np.float32)
    np.maximum.at(scores, (leader_of, view_of), members.scores)
    return Detections(boxes.astype(np.float32), scores.mean(axis=1), leaders.class_ids).best(merging.max_detections)

"""Finding the images that look alike, in time that grows barely faster than their number.

Distances between looks run from 0 to 2. Unrelated photos lie about 1.4 apart, and moving a photo by 1% of its
width moves its look by about 0.15.
"""

from collections.abc import Iterator

import numpy as np

from detector.datasets.validation.fingerprints import FREQUENCIES

TURNED_COPY = 0.05
SAME_PICTURE = 0.1
ALIKE = 0.4
NEXT_FRAME = 0.7  # files that follow each other by name need less proof
COPY_MARGIN = 0.05  # above what rounding adds to a distance
BUCKET_SIZE, PARTITIONS = 1024, 8


def nearest(looks: np.ndarray, among: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """For each look, the distance and index of the nearest one among others, or else among the other `looks`."""
    points = _unit(looks if among is None else np.concatenate([looks, among]))
    among_start = 0 if among is None else len(looks)
    distances, indices = np.full(len(looks), np.inf), np.zeros(len(looks), int)
    if not len(looks) or among_start == len(points):
        return distances, indices
    for bucket in _buckets(points):
        rows, columns = bucket[bucket < len(looks)], bucket[bucket >= among_start]
        if len(rows) and len(columns):
            cosines = points[rows] @ points[columns].T
            if among is None:
                np.fill_diagonal(cosines, -np.inf)
            best = cosines.argmax(axis=1)
            found = _distance(cosines[np.arange(len(rows)), best])
            nearer = found < distances[rows]
            distances[rows[nearer]], indices[rows[nearer]] = found[nearer], columns[best[nearer]] - among_start
    return distances, indices


def originals(prints: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each fingerprint, the index of the same file or of the picture that it is a copy of, or -1."""
    places = {digest: index for index, digest in enumerate(among["digest"].tolist())}
    found = np.array([places.get(digest, -1) for digest in prints["digest"].tolist()], int)
    if (unmatched := found < 0).any():
        found[unmatched] = same_pictures(prints["look"][unmatched], among["look"])
    return found


def same_pictures(looks: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each look, the index of the picture that it is a resized or re-encoded copy of, or -1.

    A copy is far nearer to its original than any other picture is. The frames of a still camera are not.
    """
    distances, indices = nearest(looks, among)
    is_copy = distances < SAME_PICTURE
    if is_copy.any():
        is_copy &= nearest(among)[0][indices] > 2 * distances + COPY_MARGIN
    return np.where(is_copy, indices, -1)


def groups(looks: np.ndarray, in_sequence: int) -> np.ndarray:
    """A label for each look, shared along every chain of alike ones. The first `in_sequence` are in name order."""
    points, labels = _unit(looks), np.arange(len(looks))
    sequence = points[:in_sequence]
    followed = np.flatnonzero(_distance((sequence[:-1] * sequence[1:]).sum(axis=1)) < NEXT_FRAME)
    labels = _joined(labels, followed, followed + 1)
    for seen_as, radius in [(points, ALIKE), (_unit(_without_orientation(points)), TURNED_COPY)]:
        for bucket in _buckets(seen_as):
            alike = seen_as[bucket] @ seen_as[bucket].T > 1 - radius**2 / 2
            rows, columns = np.nonzero(alike & (labels[bucket, None] < labels[bucket]))
            labels = _joined(labels, bucket[rows], bucket[columns])
    return labels


def _without_orientation(points: np.ndarray) -> np.ndarray:
    """Mirroring a picture changes only the signs of its frequencies, and a quarter turn also transposes them."""
    strengths = abs(points).reshape(-1, FREQUENCIES, FREQUENCIES)
    return (strengths + strengths.transpose(0, 2, 1)).reshape(points.shape)


def _joined(labels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Union-find on arrays: each label is the lowest index in its group."""
    while (apart := labels[first] != labels[second]).any():
        first, second = first[apart], second[apart]
        ends = labels[first], labels[second]
        np.minimum.at(labels, np.maximum(*ends), np.minimum(*ends))
        while (labels != (roots := labels[labels])).any():
            labels = roots
    return labels


def _buckets(points: np.ndarray) -> Iterator[np.ndarray]:
    """Random projection trees. Two near points almost always share a bucket in one of the partitions."""
    random = np.random.default_rng(0)
    for _ in range(1 if len(points) <= BUCKET_SIZE else PARTITIONS):
        pending = [np.arange(len(points))]
        while pending:
            indices = pending.pop()
            if len(indices) <= BUCKET_SIZE:
                yield indices
            else:
                along = points[indices] @ random.standard_normal(points.shape[1], np.float32)
                pending += np.array_split(indices[np.argsort(along)], 2)


def _unit(looks: np.ndarray) -> np.ndarray:
    points = looks.astype(np.float32)
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)


def _distance(cosines: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(2 - 2 * cosines, 0))

"""Tracking by detection, after ByteTrack (Zhang et al., 2022): weak boxes keep a track alive, and never start one."""

from collections import Counter

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.runtime.tracking import motion
from detector.runtime.tracking.assignment import best_pairs

WEAK_SHARE = 0.4  # of a class's threshold: 0.1 for the usual 0.25
MEMORY_SECONDS = 1.5
USUAL_INTERVAL = 1 / 30

_TRACK = np.dtype(
    [("state", float, (5, 4)), ("id", np.int64), ("class_id", np.int64), ("lead", float), ("unseen", float)]
)


class Tracker:
    """Follows the objects of one video or stream.

    Args:
        thresholds: For each class, the score that a box needs to start a track.
    """

    def __init__(self, thresholds: np.ndarray) -> None:
        self._thresholds = thresholds
        self._tracks = np.zeros(0, _TRACK)
        self._time: float | None = None
        self._counts: Counter[int] = Counter()

    @property
    def weak_thresholds(self) -> np.ndarray:
        """The thresholds to predict with. A class that is left out has one above 1, and stays out."""
        return np.where(self._thresholds > 1, self._thresholds, WEAK_SHARE * self._thresholds)

    @property
    def counts(self) -> dict[int, int]:
        """The number of distinct objects so far, by class id."""
        return dict(sorted((+self._counts).items()))

    def update(self, found: Detections, time: float | None = None) -> Detections:
        """The boxes of the next frame that belong to a track, with their `track_ids`. `time` is in seconds."""
        is_first, tracks = self._time is None, self._tracks
        seconds = USUAL_INTERVAL if time is None or self._time is None else max(time - self._time, 0)
        self._time = time or 0.0
        motion.advance(tracks["state"], seconds)
        tracks["unseen"] += seconds
        is_strong = found.scores >= self._thresholds[found.class_ids]
        gains = geometry.ious(motion.boxes_of(tracks["state"]), found.boxes) - np.where(is_strong, 0.2, 0.5)
        rows, columns = best_pairs(gains)
        tracks["state"][rows] = motion.corrected(tracks["state"][rows], found.boxes[columns])
        tracks["unseen"][rows] = 0
        is_strong[columns] = False
        new = np.zeros(is_strong.sum(), _TRACK)
        new["state"], new["class_id"] = motion.started(found.boxes[is_strong]), found.class_ids[is_strong]
        rows = np.concatenate([rows, len(tracks) + np.arange(len(new) if is_first else 0)])
        columns = np.concatenate([columns, np.flatnonzero(is_strong & is_first)])
        tracks, rows, columns = np.concatenate([tracks, new]), rows[columns.argsort()], np.sort(columns)
        for row in rows[tracks["id"][rows] == 0].tolist():
            self._counts[int(tracks["class_id"][row])] += 1
            tracks["id"][row] = self._counts.total()
        self._tracks = tracks[tracks["unseen"] <= np.where(tracks["id"], MEMORY_SECONDS, 0)]
        kept = found[columns]
        return Detections(kept.boxes, kept.scores, tracks["class_id"][rows], tracks["id"][rows], found.origin)

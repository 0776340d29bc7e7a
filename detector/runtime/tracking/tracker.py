"""Tracking by detection, after ByteTrack (Zhang et al., 2022): weak boxes keep a track alive, and never start one."""

from collections import Counter

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.runtime.tracking import motion
from detector.runtime.tracking.association import associate

WEAK_SHARE = 0.4  # of a class's threshold: 0.1 for the usual 0.25
MEMORY_SECONDS, MEMORY_FRAMES = 2.0, 3  # an unseen object is forgotten once both have passed
USUAL_INTERVAL = 1 / 30
SAME_OBJECT_IOU = 0.6  # a box that overlaps a better one this much is its second guess, perhaps of another class
CROWDED, PROBATION_SECONDS = 0.5, 0.5  # a new box that lies this much on a known object must last this long

_TRACK = np.dtype(
    [
        *motion.FIELDS,
        ("id", np.int64),  # 0 until it is confirmed
        ("class_id", np.int64),
        ("lead", float),  # of that class's scores over the others'
        ("seen_seconds", float),
        ("missed_seconds", float),
        ("missed_frames", np.int64),
    ]
)


class Tracker:
    """Follows the objects of one video or stream. It holds only the tracks of the last few seconds.

    Args:
        thresholds: For each class, the score that a box needs to start a track.
    """

    def __init__(self, thresholds: np.ndarray) -> None:
        self._thresholds = thresholds
        self._tracks = np.zeros(0, _TRACK)
        self._time: float | None = None
        self._last_id = 0
        self._ended: Counter[int] = Counter()

    @property
    def weak_thresholds(self) -> np.ndarray:
        """The thresholds to predict with. A class that is left out has one above 1, and stays out."""
        return np.where(self._thresholds > 1, self._thresholds, WEAK_SHARE * self._thresholds)

    @property
    def counts(self) -> dict[int, int]:
        """The number of distinct objects so far, by class id. Each counts once, for the class that it has now."""
        return dict(sorted((self._ended + _count(self._tracks)).items()))

    def update(self, found: Detections, time: float | None = None) -> Detections:
        """The boxes of the next frame that belong to a track, with its id and class. `time` is in seconds."""
        is_first, seconds, tracks = self._time is None, self._interval(time), self._tracks
        motion.advance(tracks, seconds)
        is_strong = found.scores >= self._thresholds[found.class_ids]
        rows, columns = associate(tracks, found, is_strong)
        starters = _starters(found, is_strong, columns)
        is_confirmed = _continue(tracks, rows, found[columns], seconds)
        rows, columns = rows[is_confirmed], columns[is_confirmed]
        if len(starters):
            tracks = np.concatenate([tracks, _started(found[starters])])
        if is_first:  # no earlier frame could confirm these
            rows, columns = np.arange(len(starters)), starters

        rows, kept = rows[columns.argsort()], found[np.sort(columns)]
        unnamed = rows[tracks["id"][rows] == 0]
        tracks["id"][unnamed] = self._last_id + 1 + np.arange(len(unnamed))
        self._last_id += len(unnamed)
        self._tracks = self._without_lost(tracks)
        return Detections(kept.boxes, kept.scores, tracks["class_id"][rows], tracks["id"][rows], found.origin)

    def _interval(self, time: float | None) -> float:
        """A clock that stands still or runs backwards tells nothing, and no motion is kept up over a long outage."""
        previous, self._time = self._time, time or 0.0
        seconds = 0.0 if previous is None or time is None else time - previous
        return min(seconds, MEMORY_SECONDS) if seconds > 0 else USUAL_INTERVAL

    def _without_lost(self, tracks: np.ndarray) -> np.ndarray:
        is_forgotten = (tracks["missed_seconds"] >= MEMORY_SECONDS) & (tracks["missed_frames"] >= MEMORY_FRAMES)
        is_lost = np.where(tracks["id"], is_forgotten, tracks["missed_frames"] > 0)
        if not is_lost.any():
            return tracks
        self._ended += _count(tracks[is_lost])
        return tracks[~is_lost]


def _continue(tracks: np.ndarray, rows: np.ndarray, found: Detections, seconds: float) -> np.ndarray:
    """Give these tracks their boxes, and tell which of them are confirmed. The others have missed a frame."""
    seen, crowding = tracks[rows], _crowding(tracks, rows, found.boxes)
    motion.correct(seen, *motion.measured(found.boxes), crowding, seconds)
    # Boyer and Moore's majority vote, weighted by score: a class holds until the others have outweighed it.
    lead = seen["lead"] + np.where(seen["class_id"] == found.class_ids, found.scores, -found.scores)
    seen["class_id"], seen["lead"] = np.where(lead < 0, found.class_ids, seen["class_id"]), abs(lead)
    seen["seen_seconds"] += seconds
    seen["missed_seconds"] = seen["missed_frames"] = 0
    tracks["missed_seconds"] += seconds
    tracks["missed_frames"] += 1
    tracks[rows] = seen
    return (seen["id"] > 0) | (crowding < CROWDED) | (seen["seen_seconds"] >= PROBATION_SECONDS)


def _crowding(tracks: np.ndarray, rows: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """The most that each box overlaps another confirmed track, as a share of the smaller of the two."""
    expected = motion.expected_boxes(tracks)
    smaller = np.minimum(geometry.areas(boxes)[:, None], geometry.areas(expected))
    shares = geometry.intersections(boxes, expected) / np.maximum(smaller, 1e-9)
    shares[np.arange(len(rows)), rows] = 0
    return (shares * (tracks["id"] > 0)).max(axis=1, initial=0)


def _starters(found: Detections, is_strong: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The strong boxes that no track took, and that are not a second box on one object."""
    is_taken = np.zeros(len(found), bool)
    is_taken[taken] = True
    free = np.flatnonzero(is_strong & ~is_taken)
    if not len(free):
        return free
    ranks = np.where(is_taken, -1, np.argsort(np.argsort(-found.scores, kind="stable")))
    is_second = (geometry.ious(found.boxes[free], found.boxes) > SAME_OBJECT_IOU) & (ranks < ranks[free, None])
    return free[~is_second.any(axis=1)]


def _started(found: Detections) -> np.ndarray:
    tracks = np.zeros(len(found), _TRACK)
    motion.start(tracks, *motion.measured(found.boxes))
    tracks["class_id"], tracks["lead"] = found.class_ids, found.scores
    return tracks


def _count(tracks: np.ndarray) -> Counter[int]:
    return Counter(tracks["class_id"][tracks["id"] > 0].tolist())

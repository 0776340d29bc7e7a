"""Generated clips of crossing objects with known identities, what a flawed detector makes of them, and IDF1."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.runtime.tracking.assignment import best_pairs

CLASSES = 3
LEAST_VISIBLE = 0.5  # an object that shows less of itself need not be found, and may be


@dataclass(frozen=True)
class Scene:
    """Objects with a higher number pass in front, and a pillar in the middle hides them all."""

    objects: int = 12
    size: tuple[int, int] = (480, 640)
    sides: tuple[int, int] = (30, 70)
    speeds: tuple[float, float] = (60, 160)  # pixels a second
    seconds: float = 8
    rate: float = 30
    dropped: float = 0  # the share of frames that never arrive
    turning: float = 0.3  # radians a second, at most
    pillar: int = 60  # its width
    bounce: bool = True  # or else objects come in at one edge and leave at another
    noise: float = 0.03  # of each edge, as a share of the side
    cropped: bool = False  # a box holds only what the pillar leaves of its object


@dataclass(frozen=True)
class Truth:
    time: float
    boxes: np.ndarray
    class_ids: np.ndarray
    visible: np.ndarray  # the share of each


def truths(scene, seed):
    random, count, extent = np.random.default_rng(seed), scene.objects, np.array(scene.size[::-1])
    sides = random.uniform(*scene.sides, (count, 1))
    corners, angles = random.uniform(0, extent - sides), random.uniform(0, 2 * np.pi, count)
    speeds = random.uniform(*scene.speeds, count) * np.exp(1j * angles)
    turns = np.exp(1j * random.uniform(-1, 1, count) * scene.turning / scene.rate)
    if not scene.bounce:  # each passes its corner at some time in the clip
        steps = random.uniform(0, scene.seconds, count) * speeds
        corners, turns = corners - np.column_stack([steps.real, steps.imag]), 1
    class_ids = random.integers(CLASSES, size=count)
    for frame in range(round(scene.seconds * scene.rate)):
        speeds = speeds * turns
        corners = corners + np.column_stack([speeds.real, speeds.imag]) / scene.rate
        if scene.bounce:
            outward = (corners < 0).astype(int) - (corners > extent - sides)
            x, y = np.where(outward, outward * abs(np.column_stack([speeds.real, speeds.imag])), 0).T
            speeds = np.where(x, x, speeds.real) + 1j * np.where(y, y, speeds.imag)
        if random.random() >= scene.dropped:
            yield _truth(frame / scene.rate, np.hstack([corners, corners + sides]), class_ids, scene)


def _truth(time, whole, class_ids, scene):
    boxes = geometry.clip(whole, *scene.size)
    in_front = np.triu(geometry.intersections(boxes, np.vstack([boxes, pillar_of(scene)])), 1).sum(axis=1)
    return Truth(time, boxes, class_ids, ((geometry.areas(boxes) - in_front) / geometry.areas(whole)).clip(0))


def pillar_of(scene):
    height, width = scene.size
    return np.array([(width - scene.pillar) / 2, 0, (width + scene.pillar) / 2, height])


def detected(truth, scene, random):
    """Loose boxes whose scores fall as they are hidden, with misses, wrong classes, doubles and false boxes."""
    boxes, (left, _, right, _) = truth.boxes.copy(), pillar_of(scene)
    if scene.cropped:
        boxes[(boxes[:, 0] > left) & (boxes[:, 0] < right), 0] = right
        boxes[(boxes[:, 2] > left) & (boxes[:, 2] < right), 2] = left
    rows = np.flatnonzero((truth.visible > 0.3) & (random.random(len(boxes)) > 0.03))
    scores = (truth.visible[rows] ** 2 * random.uniform(0.6, 0.95, len(rows))).clip(0.1)
    class_ids = (truth.class_ids[rows] + (random.random(len(rows)) < 0.1)) % CLASSES
    twice = random.random(len(rows)) < 0.05
    boxes, scores = boxes[np.r_[rows, rows[twice]]], np.r_[scores, 0.6 * scores[twice]]
    boxes += random.normal(0, scene.noise, boxes.shape) * np.tile(geometry.sizes(boxes).clip(0), 2)
    corners = random.uniform(0, scene.size[::-1], (random.poisson(0.5), 2))
    return Detections(
        np.vstack([boxes, np.hstack([corners, corners + random.uniform(*scene.sides, corners.shape)])]).astype("f4"),
        np.r_[scores, random.uniform(0.1, 0.33, len(corners))].astype("f4"),
        np.r_[class_ids, (class_ids[twice] + 1) % CLASSES, random.integers(CLASSES, size=len(corners))],
    ).best()


def idf1(frames):
    """Of pairs of a Truth and its tracked Detections (Ristani et al., 2016), at an IoU of 0.5.

    As in MOTChallenge, a box on a mostly hidden object counts neither way.
    """
    shared, total = Counter(), 0
    for truth, found in frames:
        overlaps = geometry.ious(truth.boxes, found.boxes) >= 0.5
        counts = truth.visible >= LEAST_VISIBLE
        inside = geometry.intersections(truth.boxes[~counts], found.boxes) > 0.7 * geometry.areas(found.boxes)
        excused = (overlaps[~counts] | inside).any(axis=0) & ~overlaps[counts].any(axis=0)
        total += counts.sum() + (~excused).sum()
        objects, boxes = np.nonzero(overlaps & counts[:, None])
        shared.update(zip(objects.tolist(), found.track_ids[boxes].tolist(), strict=True))
    pairs = best_pairs(*np.array(list(shared)).T, np.array(list(shared.values()), float))
    return 2 * sum(shared[pair] for pair in zip(*pairs, strict=True)) / total


SCENES = {
    "crossing": Scene(),
    "passing through": Scene(objects=25, bounce=False),
    "cropped by the pillar": Scene(cropped=True, bounce=False, objects=25),
    "loose boxes": Scene(noise=0.07),
    "fast": Scene(speeds=(200, 400)),
    "slow": Scene(speeds=(20, 50), pillar=30, seconds=12),
    "two thirds dropped": Scene(dropped=0.67),
    "5 frames a second": Scene(rate=5),
    "50 objects": Scene(objects=50, size=(720, 1280)),
}


# At the scale of the built-in dataset, on which the test models are trained.
FILMED = Scene(objects=4, size=(192, 256), sides=(38, 52), speeds=(30, 80), pillar=24, seconds=6)
OPEN = replace(FILMED, pillar=0)


def swapping_sides(seed, count=3, frames=90):
    """Objects that start at the left and the right of a FILMED frame, and meet in the middle on their way across."""
    random, extent = np.random.default_rng(seed), np.array(FILMED.size[::-1])
    sides, class_ids = random.uniform(*FILMED.sides, (count, 1)), random.integers(CLASSES, size=count)
    starts = np.column_stack([np.arange(count) % 2, random.permutation(count) / (count - 1)])
    ends = np.column_stack([1 - starts[:, 0], random.random(count)])
    for frame, share in enumerate(np.linspace(0, 1, frames)):
        corners = (starts + share * (ends - starts)) * (extent - sides)
        yield _truth(frame / FILMED.rate, np.hstack([corners, corners + sides]), class_ids, OPEN)


def filmed(truth, scene):
    """The frame's RGB pixels."""
    pixels, colours = np.full((*scene.size, 3), 40, np.uint8), np.random.default_rng(0)
    for (left, top, right, bottom), class_id in zip(truth.boxes.round().astype(int), truth.class_ids, strict=True):
        y, x = (np.indices((bottom - top, right - left)) + 0.5) / (right - left) - 0.5
        mask = (x**2 + y**2 <= 0.25, abs(x) <= 1, 2 * abs(x) <= y + 0.5)[class_id]
        pixels[top:bottom, left:right][mask] = colours.permutation([255, *colours.integers(60, 256, 2)])
    left, _, right, _ = pillar_of(scene).astype(int)
    pixels[:, left:right] = 70
    return pixels

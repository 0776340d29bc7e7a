"""DetectNet_v2's ground truth: an ellipse of coverage for each object, painted on its class's plane."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from detector.core.card import Fraction, Positive
from detector.models.heads.matches import Objects

SAMPLES = 4  # points along each side of a cell
NO_OWNER = -1


@dataclass(frozen=True)
class Ellipse:
    radius: Positive = 0.4  # of the box's half size
    min_radius: Positive = 1.0  # in cells
    dead_zone: Fraction = 0.67  # how far towards the box's edge it clears the objects behind it
    keep_shape: bool = True  # lift both radii by one factor, as TAO does, though a thin box then spills far out


class Coverage(NamedTuple):
    shares: np.ndarray  # (batch, rows, columns, classes): how much of each cell its owner's ellipse covers
    owners: np.ndarray  # the same shape: the index of that object, or NO_OWNER
    radii: np.ndarray  # (objects, 2) in cells


def rasterise(objects: Objects, shape: tuple[int, int, int, int], stride: int, ellipse: Ellipse) -> Coverage:
    """Lower objects are nearer, so they are painted later and win the cells that they cover as much of."""
    boxes = objects.boxes.astype(np.float64) / stride
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    radii = np.maximum(ellipse.radius * halves, 0.1)
    radii *= np.maximum(1, ellipse.min_radius / (radii.min(axis=1, keepdims=True) if ellipse.keep_shape else radii))
    zones = np.maximum(radii, (1 - ellipse.dead_zone) * radii + ellipse.dead_zone * halves)
    starts = np.maximum(np.floor(centres - zones), 0).astype(int).tolist()
    stops = np.minimum(np.ceil(centres + zones), (shape[2], shape[1])).astype(int).tolist()
    points = (np.arange(SAMPLES * max(shape[1:3])) + 0.5) / SAMPLES
    both = np.stack([radii, zones], axis=2)[..., None]

    shares, owners = np.zeros(shape, np.float32), np.full(shape, NO_OWNER)
    for index in np.argsort(boxes[:, 3], kind="stable").tolist():
        (left, top), (right, bottom) = starts[index], stops[index]
        across = ((points[SAMPLES * left : SAMPLES * right] - centres[index, 0]) / both[index, 0]) ** 2
        down = ((points[SAMPLES * top : SAMPLES * bottom] - centres[index, 1]) / both[index, 1]) ** 2
        inside = (down[:, :, None] + across[:, None] < 1).reshape(2, bottom - top, SAMPLES, right - left, SAMPLES)
        covered, cleared = inside.sum(axis=(2, 4)) / SAMPLES**2
        patch = objects.images[index], slice(top, bottom), slice(left, right), objects.class_ids[index]
        taken = (cleared > 0) & (cleared >= shares[patch])
        shares[patch][taken] = covered[taken]
        owners[patch][taken] = index
    owners[shares == 0] = NO_OWNER
    return Coverage(shares, owners, radii)

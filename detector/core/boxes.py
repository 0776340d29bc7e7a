"""Arithmetic on (N, 4) arrays of x1, y1, x2, y2 in continuous pixel coordinates."""

import numpy as np


def sizes(boxes: np.ndarray) -> np.ndarray:
    return boxes[..., 2:] - boxes[..., :2]


def areas(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., 2] - boxes[..., 0]) * (boxes[..., 3] - boxes[..., 1])


def to_xywh(boxes: np.ndarray) -> np.ndarray:
    """COCO's form: left, top, width, height."""
    return np.concatenate([boxes[..., :2], sizes(boxes)], axis=-1)


def clip(boxes: np.ndarray, height: float, width: float) -> np.ndarray:
    return np.minimum(np.maximum(boxes, 0), np.array([width, height, width, height], boxes.dtype))


def intersections(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The area that each of the first boxes shares with each of the second."""
    a, b = first.T[:, :, None], second.T[:, None, :]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def ious(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = intersections(first, second)
    return shared / np.maximum(areas(first)[:, None] + areas(second) - shared, 1e-9)


def mirror(boxes: np.ndarray, axis: int, extent: float) -> np.ndarray:
    """Reflect x (axis 0) or y (axis 1). Coordinates are continuous, so x becomes W - x, with no - 1."""
    mirrored = boxes.copy()
    mirrored[:, [axis, axis + 2]] = extent - boxes[:, [axis + 2, axis]]
    return mirrored

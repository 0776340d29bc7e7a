"""Whether anchors fit a dataset's objects, and better ones when they do not."""

import numpy as np

REACH = 4.0  # a box can be at most this many times its anchor
ENOUGH_RECALL = 0.98
MOST_SIZES = 20_000


def misfit(sizes: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """(sizes, anchors): the larger of the factors by which width and height differ."""
    ratios = sizes[:, None] / anchors
    return np.maximum(ratios, 1 / ratios).max(axis=2)


def possible_recall(sizes: np.ndarray, anchors: np.ndarray) -> float:
    return float((misfit(sizes, anchors).min(axis=1) < REACH).mean())


def refit_anchors(anchors: np.ndarray, sizes: np.ndarray) -> np.ndarray | None:
    """New anchors, smallest first; None if the present ones reach nearly every object, or as many."""
    sizes = sizes[sizes.max(axis=1) >= 2]
    if not len(sizes):
        return None
    sizes = sizes[:: -(-len(sizes) // MOST_SIZES)].astype(np.float64)
    recall = possible_recall(sizes, anchors)
    if recall > ENOUGH_RECALL:
        return None
    fitted = np.maximum(_cluster(sizes, len(anchors)), 1.0)
    return fitted[np.argsort(fitted.prod(axis=1))] if possible_recall(sizes, fitted) > recall else None


def _cluster(sizes: np.ndarray, count: int) -> np.ndarray:
    """k-means on logarithms, since fit is a ratio. Starting from quantiles of area makes it repeatable."""
    by_area = sizes[np.argsort(sizes.prod(axis=1))]
    centres = by_area[((np.arange(count) + 0.5) / count * len(sizes)).astype(int)]
    for _ in range(30):
        nearest = misfit(sizes, centres).argmin(axis=1)
        for index in np.unique(nearest):
            centres[index] = np.exp(np.log(sizes[nearest == index]).mean(axis=0))
    return centres

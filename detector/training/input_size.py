"""The input size that suits a dataset's objects."""

from collections.abc import Sequence

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import ModelCard, Size, round_up
from detector.datasets.dataset import Sample
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.training.recipe import object_sizes

SMALL_SHARE = 0.25  # the size is chosen for the object that this share of all are smaller than
GOOD_SIDE = 16  # input pixels, as the root of an object's area: two cells of the finest map
TOO_SMALL_SIDE = 8
LONG_SIDES = (256, 1024)  # above this, tiles serve better than a larger input
FITTING_SHARE = 0.95  # of the images, which the input's shape should hold at full scale


def fit_image_size(samples: Sequence[Sample]) -> Size:
    """Large enough for the small objects, but no larger than the images, and in their shape."""
    sizes = np.array([(sample.height, sample.width) for sample in samples])
    sides = [np.sqrt(geometry.areas(each.boxes[~each.ignored])) / max(each.height, each.width) for each in samples]
    wanted = np.clip(GOOD_SIDE / np.quantile(np.concatenate(sides), SMALL_SHARE), *LONG_SIDES)
    long_side = min(wanted, np.median(sizes.max(axis=1)))
    height, width = long_side * np.quantile(sizes / sizes.max(axis=1, keepdims=True), FITTING_SHARE, axis=0)
    return round_up((round(height), round(width)), SIZE_MULTIPLE)


def size_advice(samples: Sequence[Sample], card: ModelCard) -> str | None:
    """What to try, if many objects are too small for this model to find."""
    too_small = (np.sqrt(object_sizes(samples, card).prod(axis=1)) < TOO_SMALL_SIDE).mean()
    if too_small <= SMALL_SHARE:
        return None
    height, width = fit_image_size(samples)
    larger = f"image_size=auto, which gives {width}×{height}, or " * (max(height, width) > max(card.image_size))
    remedy = "a higher tile_scale" if card.tile_scale else f"{larger}tile=true"
    return f"{too_small:.0%} of the objects are under {TOO_SMALL_SIDE} px here, so few will be found. Try {remedy}."

"""Which images are worth a person's time: those on which the model is least sure, and no two of them alike."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from detector.datasets.validation import likeness


def uncertainty(scores: np.ndarray) -> float:
    """The bits that an image's labels would tell the model: the entropy of each box being right, summed."""
    right = scores.astype(float).clip(1e-6, 1 - 1e-6)
    return abs(float((right * np.log2(right) + (1 - right) * np.log2(1 - right)).sum()))


def priorities(uncertainties: Sequence[float], looks: Sequence[np.ndarray]) -> list[float]:
    """Of images that look alike, as a video's frames do, the second counts half, the third a third, and so on."""
    if not looks:
        return []
    groups, taken = likeness.groups(np.array(looks), in_sequence=len(looks)), Counter[int]()
    worth = list(uncertainties)
    for index in sorted(range(len(worth)), key=lambda index: -uncertainties[index]):
        taken[groups[index]] += 1
        worth[index] /= taken[groups[index]]
    return worth

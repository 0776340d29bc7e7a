"""Whether scores mean what they say: of the boxes scored near s, are about s right?"""

from dataclasses import dataclass

import numpy as np

from detector.evaluation.matching import Verdicts

BINS = 10
LOWEST_SCORE = 0.2  # nobody acts on the boxes below it, and they are so many that they would hide the others' error


@dataclass(frozen=True)
class Reliability:
    """For each tenth of the scale that holds a box scored above `LOWEST_SCORE`."""

    boxes: np.ndarray
    mean_score: np.ndarray
    share_right: np.ndarray

    @property
    def error(self) -> float | None:
        """The expected calibration error: the gap between score and share right, averaged over the boxes."""
        gaps = abs(self.mean_score - self.share_right)
        return float(np.average(gaps, weights=self.boxes)) if len(gaps) else None


def measure_reliability(verdicts: Verdicts) -> Reliability:
    counted = verdicts[verdicts.found.scores > np.float32(LOWEST_SCORE)]
    scores = counted.found.scores
    _, bins, boxes = np.unique(np.minimum(scores * BINS // 1, BINS - 1), return_inverse=True, return_counts=True)
    return Reliability(boxes, np.bincount(bins, scores) / boxes, np.bincount(bins, counted.correct) / boxes)

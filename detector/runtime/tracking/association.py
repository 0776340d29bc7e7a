"""Which box continues which track.

A pair's gain is the log-likelihood of the box's place and size, in t-distributions since objects also turn and
bounce, less the penalties below. The numbers were fitted on generated clips: see benchmarks/tracking.py.
"""

import numpy as np

from detector.core.detections import Detections
from detector.runtime.tracking import motion
from detector.runtime.tracking.assignment import best_pairs

PAIR_GAIN = 14.0
PLACE_FREEDOM = 5.0  # degrees of freedom
SIZE_NOISE, SIZE_WEIGHT = 0.2, 2.5
SCORE_WEIGHT = 2.0
WEAK_PENALTY = 3.0
OTHER_CLASS_PENALTY = 3.0
MISSED_PENALTY = 0.4  # for each of up to three frames that the track has missed
UNCONFIRMED_SHARE = 0.2  # of its gain, so that a new track gives way to an old one
MOST_VARIANCE = 1.0  # however long ago an object was seen, it is looked for within a few of its own sides


def associate(tracks: np.ndarray, found: Detections, is_strong: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices of tracks, and of their boxes."""
    centres, sizes = motion.measured(found.boxes)
    variances = np.minimum(tracks["centre_variance"], MOST_VARIANCE) + motion.BOX_NOISE**2
    margins = np.sqrt(tracks["size"].prod(axis=1)) * (0.5 + 3 * np.sqrt(variances))
    reach = tracks["size"] / 2 + margins[:, None]
    near_x, near_y = (abs(centres[:, axis] - tracks["centre"][:, axis, None]) < reach[:, axis, None] for axis in (0, 1))
    rows, columns = np.nonzero(near_x & near_y & (is_strong | (tracks["id"] > 0)[:, None]))

    tracks, variances, sizes = tracks[rows], variances[rows], sizes[columns]
    strayed = motion.squared_sides(tracks, motion.errors(tracks, centres[columns], sizes)) / variances
    resized = (np.log(sizes / tracks["size"]) ** 2).sum(axis=1) / SIZE_NOISE**2
    gains = (
        PAIR_GAIN
        - np.log(variances / motion.BOX_NOISE**2)
        - (PLACE_FREEDOM / 2 + 1) * np.log1p(strayed / PLACE_FREEDOM)
        - SIZE_WEIGHT * np.log1p(resized)
        + SCORE_WEIGHT * np.log(np.maximum(found.scores[columns], 0.1))
        - WEAK_PENALTY * ~is_strong[columns]
        - OTHER_CLASS_PENALTY * (tracks["class_id"] != found.class_ids[columns])
        - MISSED_PENALTY * np.minimum(tracks["missed_frames"], 3)
    )
    return best_pairs(rows, columns, gains * np.where(tracks["id"], 1, UNCONFIRMED_SHARE))

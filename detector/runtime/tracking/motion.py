"""Where objects will be: a constant-velocity Kalman filter for many at once, in seconds and not in frames.

The two axes are filtered apart and alike, so three numbers make up a track's covariance. Deviations are in units of
the object's own side. A size has no speed, or an object would go on shrinking once it had slid behind another.
"""

import numpy as np

FIELDS = [  # of the structured arrays that these functions take
    ("centre", float, 2),
    ("speed", float, 2),
    ("size", float, 2),
    ("centre_variance", float),
    ("covariance", float),
    ("speed_variance", float),
]
BOX_NOISE = 0.06  # of a detected centre
CROWD_NOISE = 0.6  # more, for a box that lies wholly on another object: it may be of either, or of both
FIRST_SPEED = 8.0  # a second, before anything is known
ACCELERATION, TURNING = 0.5, 0.5  # how far the speed drifts in a second, and how much more as a share of itself
SURPRISE = 8.0  # a squared error of more variances than this is a change of course
RESIZING_SECONDS = 0.8


def measured(boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centres and the sizes."""
    return (boxes[:, :2] + boxes[:, 2:]) / 2, np.maximum(boxes[:, 2:] - boxes[:, :2], 1e-3)


def expected_boxes(states: np.ndarray) -> np.ndarray:
    halves = states["size"] / 2
    return np.concatenate([states["centre"] - halves, states["centre"] + halves], axis=1)


def start(states: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> None:
    states["centre"], states["size"] = centres, sizes
    states["centre_variance"], states["speed_variance"] = BOX_NOISE**2, FIRST_SPEED**2


def advance(states: np.ndarray, seconds: float) -> None:
    squared_speeds, speed_variance = ((states["speed"] / states["size"]) ** 2).sum(axis=1), states["speed_variance"]
    drift = (ACCELERATION**2 + TURNING**2 * squared_speeds) * seconds
    states["centre"] += states["speed"] * seconds
    states["centre_variance"] += seconds * (2 * states["covariance"] + seconds * (speed_variance + drift / 3))
    states["covariance"] += seconds * (speed_variance + drift / 2)
    speed_variance += drift


def errors(states: np.ndarray, centres: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """How far each object must have strayed. A box of another size, cut short or merged, leaves it some room."""
    offsets, room = centres - states["centre"], abs(sizes - states["size"]) / 2
    return offsets - np.minimum(np.maximum(offsets, -room), room)


def squared_sides(states: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Distances in pixels, as squared lengths in the objects' own sides."""
    return (distances**2).sum(axis=1) / states["size"].prod(axis=1)


def correct(states: np.ndarray, centres: np.ndarray, sizes: np.ndarray, crowding: np.ndarray, seconds: float) -> None:
    """`crowding`, from 0 to 1, is how much each box overlaps another object."""
    error, noise = errors(states, centres, sizes), BOX_NOISE**2 + (CROWD_NOISE * crowding) ** 2
    doubt = np.maximum(squared_sides(states, error) / (states["centre_variance"] + noise) / SURPRISE, 1)
    variance, covariance = doubt * states["centre_variance"], doubt * states["covariance"]
    centre_gain, speed_gain = variance / (variance + noise), covariance / (variance + noise)
    states["centre"] += centre_gain[:, None] * error
    states["speed"] += speed_gain[:, None] * error
    states["centre_variance"], states["covariance"] = variance * (1 - centre_gain), covariance * (1 - centre_gain)
    states["speed_variance"] = doubt * states["speed_variance"] - speed_gain * covariance
    states["size"] += (sizes - states["size"]) * -np.expm1(-seconds / RESIZING_SECONDS * (1 - crowding[:, None]) ** 2)

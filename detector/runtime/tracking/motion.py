"""A constant-velocity Kalman filter for many boxes at once, in seconds and not in frames.

A box is its centre and size. The four values are filtered apart, so a state is five numbers for each of them.
Every deviation is in units of the box's own size.
"""

import numpy as np

VALUE, SPEED, VALUE_VARIANCE, COVARIANCE, SPEED_VARIANCE = range(5)

BOX_NOISE = np.array([0.05, 0.05, 0.08, 0.08])  # of a model's box
FIRST_SPEED = np.array([6.0, 6.0, 0.3, 0.3])  # a second, before anything is known
ACCELERATION = np.array([1.0, 1.0, 0.2, 0.2])  # how much the speed drifts in a second
LEAST_SIZE = 1.0


def centred(boxes: np.ndarray) -> np.ndarray:
    return np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]], axis=1, dtype=float)


def boxes_of(states: np.ndarray) -> np.ndarray:
    centres, halves = states[:, VALUE, :2], states[:, VALUE, 2:] / 2
    return np.concatenate([centres - halves, centres + halves], axis=1)


def started(boxes: np.ndarray) -> np.ndarray:
    """(N, 5, 4) states for boxes that are seen for the first time."""
    states = np.zeros((len(boxes), 5, 4))
    states[:, VALUE] = centred(boxes)
    scales = _scales(states)
    states[:, VALUE_VARIANCE], states[:, SPEED_VARIANCE] = (BOX_NOISE * scales) ** 2, (FIRST_SPEED * scales) ** 2
    return states


def advance(states: np.ndarray, seconds: float) -> None:
    value, speed, value_variance, covariance, speed_variance = states.transpose(1, 0, 2)
    drift = (ACCELERATION * _scales(states)) ** 2 * seconds
    value += speed * seconds
    np.maximum(value[:, 2:], LEAST_SIZE, out=value[:, 2:])
    value_variance += seconds * (2 * covariance + seconds * (speed_variance + drift / 3))
    covariance += seconds * (speed_variance + drift / 2)
    speed_variance += drift


def expected_variances(states: np.ndarray) -> np.ndarray:
    """Of each track's next box."""
    return states[:, VALUE_VARIANCE] + (BOX_NOISE * _scales(states)) ** 2


def corrected(states: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    value, speed, value_variance, covariance, speed_variance = states.transpose(1, 0, 2)
    variances, error = expected_variances(states), centred(boxes) - value
    value_gain, speed_gain = value_variance / variances, covariance / variances
    return np.stack(
        [
            value + value_gain * error,
            speed + speed_gain * error,
            value_variance * (1 - value_gain),
            covariance * (1 - value_gain),
            speed_variance - speed_gain * covariance,
        ],
        axis=1,
    )


def _scales(states: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum(states[:, VALUE, 2:3] * states[:, VALUE, 3:], LEAST_SIZE))

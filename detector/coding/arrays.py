"""The few array operations that operators alone cannot spell in NumPy, torch and TensorFlow alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

Array = Any  # a NumPy array, a torch tensor or a TensorFlow tensor


class ArrayOps:
    """NumPy's version. Training and each exporter have a subclass for their own tensors."""

    def constant(self, values: np.ndarray) -> Array:
        return values

    def sigmoid(self, values: Array) -> Array:
        return 1 / (1 + np.exp(-np.maximum(values, -80)))

    def exp(self, values: Array) -> Array:
        return np.exp(values)

    def softmax(self, values: Array) -> Array:
        """Over the last axis."""
        powers = np.exp(values - values.max(axis=-1, keepdims=True))
        return powers / powers.sum(axis=-1, keepdims=True)

    def sum(self, values: Array) -> Array:
        """Over the last axis, which it drops."""
        return values.sum(-1)

    def concat(self, parts: Sequence[Array], axis: int) -> Array:
        return np.concatenate(parts, axis)

    def take(self, table: Array, rows: Array) -> Array:
        return table[rows]

    def reshape(self, values: Array, shape: Sequence[Any]) -> Array:
        return values.reshape(shape)

    def transpose(self, values: Array, axes: Sequence[int]) -> Array:
        return values.transpose(axes)

    def shape(self, values: Array) -> Sequence[Any]:
        return [int(length) for length in values.shape]

    def grid(self, rows: Any, columns: Any) -> Array:
        """(rows × columns, 2): each cell's column and row, in reading order."""
        return self.constant(np.indices((rows, columns), np.float32)[::-1].reshape(2, -1).T.copy())


NUMPY = ArrayOps()

"""Walking a coder over maps: every cell for a traced graph, or only those that pass for the runtime."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from detector.coding.arrays import NUMPY, Array, ArrayOps
from detector.coding.coder import Cells, Coder, Quantity
from detector.core.detections import Detections


class Output(NamedTuple):
    """A back end's output as it was stored: a real value is (stored - zero_point) × scale."""

    stored: np.ndarray
    scale: float = 1.0
    zero_point: int = 0

    def holding(self, stored: np.ndarray) -> "Output":
        return Output(stored, self.scale, self.zero_point)

    def real(self) -> np.ndarray:
        values = self.stored.astype(np.float32, copy=False)
        if (self.scale, self.zero_point) == (1.0, 0):
            return values
        return (values - np.float32(self.zero_point)) * np.float32(self.scale)

    def may_reach(self, value: float) -> np.ndarray:
        """Flat indices of all that reach a real value. Rounding may add a few that fall just short."""
        least = (value - 1e-3 * max(abs(value), 1e-3)) / self.scale + self.zero_point
        return (self.stored >= (math.floor(least) if self.stored.dtype.kind in "iu" else least)).ravel().nonzero()[0]


def decode_passing(coder: Coder, maps: Mapping[str, Output], confidence: float, activated: bool = False) -> Detections:
    """Candidates from one image's (rows, columns, channels) maps. Only slots that pass a gate are read."""
    least = confidence if activated else _logit(confidence)
    gate = next((each for each in coder.quantities if each.name == coder.gate), None)
    parts = []
    for stride in coder.strides:
        rows, columns, _ = maps[coder.quantities[0].map_name(stride)].stored.shape
        passing = _passing_slots(maps, stride, gate, least) if gate else np.arange(rows * columns * coder.slots)
        if not len(passing):
            continue
        cells, slots = np.divmod(passing, coder.slots)
        values = {}
        for quantity in coder.quantities:
            output = maps[quantity.map_name(stride)]
            output = output.holding(output.stored.reshape(-1, coder.slots, quantity.depth)[cells, slots])
            values[quantity.name] = output.real() if activated else _activated(output, quantity)
        boxes = coder.boxes(NUMPY, values, Cells(stride, _grid(rows, columns).take(cells, axis=0), slots))
        parts.append((boxes, coder.scores(values), slots))
    if not parts:
        return Detections.empty()
    boxes, scores, slots = map(np.concatenate, zip(*parts, strict=True))
    return passing_scores(boxes, scores, coder.first_class(slots), confidence)


_grid = lru_cache(maxsize=32)(NUMPY.grid)


def _passing_slots(maps: Mapping[str, Output], stride: int, gate: Quantity, least: float) -> np.ndarray:
    passing = maps[gate.map_name(stride)].may_reach(least)
    return passing if gate.depth == 1 or not len(passing) else np.unique(passing // gate.depth)


def _activated(output: Output, quantity: Quantity) -> np.ndarray:
    if output.stored.itemsize == 1:
        return _byte_values(output.stored.dtype, output.scale, output.zero_point, quantity).take(output.stored)
    return quantity.activate(NUMPY, output.real())


@lru_cache(maxsize=256)
def _byte_values(dtype: np.dtype, scale: float, zero_point: int, quantity: Quantity) -> np.ndarray:
    """The activated value of each byte. Those of int8's negative numbers come last, where an index finds them."""
    return quantity.activate(NUMPY, Output(np.arange(256).astype(dtype), scale, zero_point).real())


def passing_scores(boxes: np.ndarray, scores: np.ndarray, first_class: np.ndarray, confidence: float) -> Detections:
    """One candidate for each of the (N, K) scores that passes."""
    passing = (scores.ravel() >= np.float32(confidence)).nonzero()[0]
    rows, offsets = np.divmod(passing, scores.shape[1])
    return Detections(boxes.take(rows, axis=0), scores.ravel()[passing], first_class[rows] + offsets)


def decode_all(coder: Coder, ops: ArrayOps, maps: Mapping[str, Array]) -> Iterator[tuple[Array, dict[str, Array]]]:
    """Each stride's boxes and activated values, as (batch, slots, cells, depth), from channels-last maps."""
    slots = ops.constant(np.arange(coder.slots)[:, None])
    for stride in coder.strides:
        values = {}
        for quantity in coder.quantities:
            raw = maps[quantity.map_name(stride)]
            _, rows, columns, _ = ops.shape(raw)
            by_cell = ops.reshape(raw, (-1, rows * columns, coder.slots, quantity.depth))
            values[quantity.name] = quantity.activate(ops, ops.transpose(by_cell, (0, 2, 1, 3)))
        yield coder.boxes(ops, values, Cells(stride, ops.grid(rows, columns), slots)), values


def _logit(probability: float) -> float:
    return math.log(min(probability, 0.9999) / (1 - min(probability, 0.9999))) if probability > 0 else -1e4

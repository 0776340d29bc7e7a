"""What every coder states: its maps, and the arithmetic from their values to boxes and scores."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from detector.coding.arrays import Array, ArrayOps

# Below this a score is under 0.001, and above it over 0.997: int8 need not spend its steps there.
SCORE_LOGITS = (-7.2, 6.0)


@dataclass(frozen=True)
class Quantity:
    """One kind of map. Its channel `slot * depth + k` holds value k of a cell's slot."""

    name: str
    depth: int
    activation: Literal["sigmoid", "linear"]
    limits: tuple[float, float] | None = None  # raw values outside these change nothing that matters

    @property
    def is_score(self) -> bool:
        return self.limits == SCORE_LOGITS

    def map_name(self, stride: int) -> str:
        return f"{self.name}_{stride}"

    def activate(self, ops: ArrayOps, raw: Array) -> Array:
        return ops.sigmoid(raw) if self.activation == "sigmoid" else raw


class Cells(NamedTuple):
    """Where some values lie. Both arrays broadcast against those values."""

    stride: int
    positions: Array  # (..., 2): column and row
    slots: Array  # (...)


class Coder(ABC):
    """At each stride a grid of cells; in each cell some slots; from each slot one box and its scores."""

    class_count: int
    strides: tuple[int, ...]
    slots: int
    quantities: tuple[Quantity, ...]
    # The name of a sigmoid quantity whose largest value in a slot no score exceeds, if there is one.
    # The runtime then decodes only the slots where it passes.
    gate: str | None = None

    @abstractmethod
    def boxes(self, ops: ArrayOps, values: Mapping[str, Array], cells: Cells) -> Array:
        """(..., 4) corners in input pixels, from each quantity's activated values (..., depth)."""

    @abstractmethod
    def scores(self, values: Mapping[str, Array]) -> Array:
        """(..., K): a slot's scores for the K classes that start at its `first_class`."""

    def first_class(self, slots: np.ndarray) -> np.ndarray:
        return np.zeros_like(slots)

    @abstractmethod
    def channel_classes(self, quantity: Quantity) -> np.ndarray | None:
        """The class of each channel of a map; None if all classes share them."""

    def refit(self, sizes: np.ndarray) -> dict[str, Any]:
        """The constants that should change for objects of these (N, 2) widths and heights."""
        return {}

    @property
    def maps(self) -> dict[str, tuple[int, Quantity]]:
        """Each map's stride and quantity, by name, in output order."""
        return {
            quantity.map_name(stride): (stride, quantity) for stride in self.strides for quantity in self.quantities
        }

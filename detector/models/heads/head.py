"""What every head is: a convolution for each of its coder's maps, and a criterion that trains them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from torch import Tensor, nn

from detector.coding.coder import Coder
from detector.core.card import Size
from detector.models.backbones import Features

Maps = dict[str, Tensor]  # (batch, channels, rows, columns), by the coder's names
Targets = dict[str, Tensor]


class Labels(NamedTuple):
    """One training image's labels, in canvas pixels."""

    boxes: np.ndarray
    class_ids: np.ndarray
    ignored: np.ndarray


class Criterion(ABC):
    """Holds no weights, so that the loader's workers can run `assign`."""

    def __init__(self, coder: Any, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        self.coder = coder
        self.class_weights = class_weights

    @abstractmethod
    def assign(self, batch: Sequence[Labels], canvas: Size) -> dict[str, np.ndarray]:
        """What the loss needs that follows from the labels alone."""

    @abstractmethod
    def losses(self, maps: Maps, targets: Targets) -> dict[str, Tensor]:
        """The weighted terms, by name."""


class Head(nn.Module):
    criterion: ClassVar[type[Criterion]]

    def __init__(self, coder: Coder, channels: Mapping[int, int]) -> None:
        super().__init__()
        self.coder = coder
        self.strides = {name: stride for name, (stride, _) in coder.maps.items()}
        self.outputs = nn.ModuleDict()
        for name, (stride, quantity) in coder.maps.items():
            self.outputs[name] = output = nn.Conv2d(channels[stride], coder.slots * quantity.depth, 1)
            nn.init.normal_(output.weight, std=0.01)
            nn.init.constant_(output.get_parameter("bias"), self.prior(quantity.name, stride))

    def prior(self, quantity: str, stride: int) -> float:
        """The raw value that an untrained map should hold. Nearly every cell is background."""
        return logit(0.01) if quantity == self.coder.quantities[0].name else 0.0

    def forward(self, features: Features) -> Maps:
        return {name: output(features[self.strides[name]]) for name, output in self.outputs.items()}


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))

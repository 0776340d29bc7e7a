"""What every head is: a convolution for each of its coder's maps, any towers before those, and a criterion."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from torch import Tensor, nn

from detector.coding.coder import Coder
from detector.models.criteria.criterion import Criterion, Labels, Maps
from detector.models.layers import Features

__all__ = ["Criterion", "Head", "Labels", "Maps", "logit"]

LINEAR_MAP_RATE = 0.1  # nothing squashes a linear map, so a step at the full rate moves its boxes by whole pixels


class Head(nn.Module):
    """As it stands, it has no towers. Its options, the config's `head.layers`, are its constructor's keywords."""

    criterion: ClassVar[type[Criterion]]

    def __init__(self, coder: Coder, channels: Mapping[int, int] | Mapping[str, int]) -> None:
        """`channels` are those that each output layer reads: by stride or, for towers that differ, by map name."""
        super().__init__()
        self.coder = coder
        self.outputs = nn.ModuleDict()
        for name, (stride, quantity) in coder.maps.items():
            inputs = channels.get(name) or channels[stride]  # type: ignore[call-overload, index]
            self.outputs[name] = output = nn.Conv2d(inputs, coder.slots * quantity.depth, 1)
            nn.init.normal_(output.weight, std=0.01)
            nn.init.constant_(output.get_parameter("bias"), self.prior(quantity.name, stride))

    def prior(self, quantity: str, stride: int) -> float:
        """The raw value that an untrained map should hold. Nearly every cell is background."""
        scores = (
            [self.coder.gate] if self.coder.gate else [each.name for each in self.coder.quantities if each.is_score]
        )
        return logit(0.01) if quantity in scores else 0.0

    def run_towers(self, features: Features) -> dict[str, Tensor]:
        """What each output layer reads, by its map's name."""
        return {name: features[stride] for name, (stride, _) in self.coder.maps.items()}

    def forward(self, features: Features) -> Maps:
        """The coder's maps. A subclass may add others for its criterion, while `self.training` alone."""
        read = self.run_towers(features)
        return {name: output(read[name]) for name, output in self.outputs.items()}

    def class_rows(self) -> dict[str, np.ndarray]:
        """The class of each row of each tensor that has rows by class, under its name in this module's state."""
        classes = {name: self.coder.channel_classes(quantity) for name, (_, quantity) in self.coder.maps.items()}
        return {
            key: rows
            for name, rows in classes.items()
            if rows is not None
            for key, _ in self.outputs[name].named_parameters(f"outputs.{name}")
        }

    def output_rates(self) -> dict[nn.Module, float]:
        """The output layers, each with its share of the head's learning rate. Every other layer is a tower's."""
        return {
            self.outputs[name]: LINEAR_MAP_RATE if quantity.activation == "linear" else 1.0
            for name, (_, quantity) in self.coder.maps.items()
        }


def logit(probability: float) -> float:
    return math.log(probability / (1 - probability))

"""YOLOX's head: at each stride a shared layer, then one tower for the classes and one for the box and objectness."""

from collections.abc import Mapping

from torch import Tensor, nn

from detector.coding.coder import Coder
from detector.models.criteria.aligned import AlignedCriterion
from detector.models.heads.head import Head
from detector.models.layers import Activation, Channels, Conv, Features, conv3x3

PRIORS = {"objectness": -3.5, "box": 0.5}  # a box at its cell's centre, and somewhat larger than the cell


class Level(nn.Module):
    def __init__(self, inputs: int, width: int, depthwise: bool, act: Activation) -> None:
        super().__init__()
        self.stem = Conv(inputs, width, act=act)
        self.box, self.classes = (
            nn.Sequential(*(conv3x3(width, width, 1, act, depthwise) for _ in range(2))) for _ in range(2)
        )

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        shared = self.stem(features)
        box = self.box(shared)
        return {"objectness": box, "box": box, "classes": self.classes(shared)}


class YoloxHead(Head):
    criterion = AlignedCriterion

    def __init__(
        self,
        coder: Coder,
        channels: Mapping[int, int],
        tower_channels: Channels = 64,
        depthwise: bool = True,
        activation: Activation = "silu",
    ) -> None:
        super().__init__(coder, dict.fromkeys(coder.strides, tower_channels))
        self.levels = nn.ModuleDict(
            {str(stride): Level(channels[stride], tower_channels, depthwise, activation) for stride in coder.strides}
        )

    def prior(self, quantity: str, stride: int) -> float:
        return PRIORS.get(quantity, 0.0)

    def run_towers(self, features: Features) -> dict[str, Tensor]:
        levels = {stride: self.levels[str(stride)](features[stride]) for stride in self.coder.strides}
        return {name: levels[stride][quantity.name] for name, (stride, quantity) in self.coder.maps.items()}


HEAD = YoloxHead

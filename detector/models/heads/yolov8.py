"""The head of YOLOv8, YOLO11 and YOLO26: at each stride, one tower for the box and one for the classes."""

from collections.abc import Mapping

from torch import Tensor, nn

from detector.coding.yolov8 import Yolov8Coder
from detector.models.criteria.aligned import DistributionCriterion
from detector.models.heads.head import Head
from detector.models.layers import Activation, Channels, Features, conv3x3


class Yolov8Head(Head):
    criterion = DistributionCriterion

    def __init__(
        self,
        coder: Yolov8Coder,
        channels: Mapping[int, int],
        box_channels: Channels = 64,
        class_channels: Channels = 64,
        depthwise: bool = True,
        activation: Activation = "silu",
    ) -> None:
        """`depthwise` is for the class towers, as from YOLO11 on."""
        widths = {"sides": box_channels, "classes": class_channels}
        super().__init__(coder, {name: widths[quantity.name] for name, (_, quantity) in coder.maps.items()})
        self.towers = nn.ModuleDict()
        for name, (stride, quantity) in coder.maps.items():
            width, cheap = widths[quantity.name], depthwise and quantity.name == "classes"
            layers = (conv3x3(inputs, width, 1, activation, cheap) for inputs in (channels[stride], width))
            self.towers[name] = nn.Sequential(*layers)

    def prior(self, quantity: str, stride: int) -> float:
        return 1.0 if quantity == "sides" else super().prior(quantity, stride)

    def run_towers(self, features: Features) -> dict[str, Tensor]:
        return {name: self.towers[name](features[stride]) for name, (stride, _) in self.coder.maps.items()}


HEAD = Yolov8Head

"""The PAN of YOLOv8, YOLO11 and YOLO26, which has no convolution before an upsampling."""

from collections.abc import Mapping, Sequence

import torch

from detector.models.layers import Activation, Channels, Conv, Features, Multiple, scaled_channels, upsample
from detector.models.necks import Neck, require_strides
from detector.models.split_stages import SplitStage, Units


class C2fNeck(Neck):
    def __init__(
        self,
        inputs: Mapping[int, int],
        strides: Sequence[int],
        units: Units,
        width: Multiple = 0.25,
        max_channels: Channels = 1024,
        activation: Activation = "silu",
    ) -> None:
        super().__init__(inputs, strides)
        require_strides("the backbone", inputs, (8, 16, 32))
        self.channels = {stride: scaled_channels(min(32 * stride, max_channels), width) for stride in (8, 16, 32)}
        fine, middle, coarse = self.channels.values()
        self.down_16 = SplitStage(inputs[32] + inputs[16], middle, middle // 2, units[0], activation)
        self.down_8 = SplitStage(middle + inputs[8], fine, fine // 2, units[1], activation)
        self.shrink_8 = Conv(fine, fine, 3, 2, activation)
        self.up_16 = SplitStage(fine + middle, middle, middle // 2, units[2], activation)
        self.shrink_16 = Conv(middle, middle, 3, 2, activation)
        self.up_32 = SplitStage(middle + inputs[32], coarse, coarse // 2, units[3], activation)

    def forward(self, features: Features) -> Features:
        centre = self.down_16(torch.cat([upsample(features[32]), features[16]], 1))
        fine = self.down_8(torch.cat([upsample(centre), features[8]], 1))
        middle = self.up_16(torch.cat([self.shrink_8(fine), centre], 1))
        coarse = self.up_32(torch.cat([self.shrink_16(middle), features[32]], 1))
        return {8: fine, 16: middle, 32: coarse}


NECK = C2fNeck

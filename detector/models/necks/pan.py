"""YOLOv5's and YOLOX's PAN: meaning flows down to stride 8, then detail flows back up to stride 32."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch

from detector.models.layers import (
    Activation,
    Conv,
    CrossStage,
    Features,
    Multiple,
    conv3x3,
    scaled_channels,
    scaled_repeats,
    upsample,
)
from detector.models.necks import Neck, require_strides


class PathAggregation(Neck):
    def __init__(
        self,
        inputs: Mapping[int, int],
        strides: Sequence[int],
        width: Multiple = 0.25,
        depth: Multiple = 0.33,
        activation: Activation = "silu",
        depthwise: bool = False,
    ) -> None:
        super().__init__(inputs, strides)
        require_strides("the backbone", inputs, (8, 16, 32))
        self.channels = {stride: scaled_channels(32 * stride, width) for stride in (8, 16, 32)}
        fine, middle, coarse = self.channels.values()
        repeats = scaled_repeats(3, depth)
        stage = partial(CrossStage, repeats=repeats, residual=False, act=activation, depthwise=depthwise)
        self.reduce_32 = Conv(inputs[32], middle, act=activation)
        self.down_16 = stage(middle + inputs[16], middle)
        self.reduce_16 = Conv(middle, fine, act=activation)
        self.down_8 = stage(fine + inputs[8], fine)
        self.shrink_8 = conv3x3(fine, fine, 2, activation, depthwise)
        self.up_16 = stage(2 * fine, middle)
        self.shrink_16 = conv3x3(middle, middle, 2, activation, depthwise)
        self.up_32 = stage(2 * middle, coarse)

    def forward(self, features: Features) -> Features:
        top = self.reduce_32(features[32])
        centre = self.reduce_16(self.down_16(torch.cat([upsample(top), features[16]], 1)))
        fine = self.down_8(torch.cat([upsample(centre), features[8]], 1))
        middle = self.up_16(torch.cat([self.shrink_8(fine), centre], 1))
        coarse = self.up_32(torch.cat([self.shrink_16(middle), top], 1))
        return {8: fine, 16: middle, 32: coarse}


NECK = PathAggregation

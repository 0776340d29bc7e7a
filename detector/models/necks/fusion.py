"""One map: coarser features flow down to its stride, and any next finer ones are added for detail."""

from collections.abc import Mapping, Sequence

from torch import nn

from detector.models.layers import Activation, Conv, Features, Multiple, scaled_channels, upsample
from detector.models.necks import Neck, require_strides


class Fusion(Neck):
    def __init__(
        self, inputs: Mapping[int, int], strides: Sequence[int], width: Multiple = 0.25, activation: Activation = "silu"
    ) -> None:
        super().__init__(inputs, strides)
        self.stride = strides[0]
        require_strides("the backbone", inputs, [self.stride])
        outputs, act = scaled_channels(512, width), activation
        self.coarse_first = sorted((stride for stride in inputs if stride >= self.stride), reverse=True)
        self.laterals = nn.ModuleList(Conv(inputs[stride], outputs, act=act) for stride in self.coarse_first)
        self.detail = Conv(inputs[self.stride // 2], outputs, 3, 2, act) if self.stride // 2 in inputs else None
        self.blend = nn.Sequential(Conv(outputs, outputs, 3, act=act), Conv(outputs, outputs, 3, act=act))
        self.channels = {self.stride: outputs}

    def forward(self, features: Features) -> Features:
        fused, *finer = (lateral(features[s]) for s, lateral in zip(self.coarse_first, self.laterals, strict=True))
        for lateral in finer:
            fused = upsample(fused) + lateral
        return {self.stride: self.blend(fused + self.detail(features[self.stride // 2]) if self.detail else fused)}


NECK = Fusion

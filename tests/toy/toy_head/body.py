import torch
from torch import nn

from detector.models.backbones import Backbone
from detector.models.layers import Conv
from detector.models.necks import Neck


class HalvesBackbone(Backbone):
    """Each stage refines one half of its channels, and passes the other on."""

    def __init__(self, channels: int):
        super().__init__()
        self.channels = {4: channels, 8: 2 * channels, 16: 4 * channels}
        widths = [channels // 2, *self.channels.values()]
        self.stem = Conv(3, widths[0], 3, 2)
        self.shrinks = nn.ModuleList(Conv(width // 2, width, 3, 2) for width in widths[1:])
        self.refines = nn.ModuleList(Conv(width // 2, width // 2, 3) for width in widths[1:])

    def forward(self, images):
        current, features = self.stem(images), {}
        for stride, shrink, refine in zip(self.channels, self.shrinks, self.refines, strict=True):
            kept, changed = shrink(current).chunk(2, dim=1)
            features[stride] = current = torch.cat([refine(changed), kept], 1)
        return features


class PlainNeck(Neck):
    def __init__(self, inputs, strides, channels: int):
        super().__init__(inputs, strides)
        self.channels = dict.fromkeys(strides, channels)
        self.blends = nn.ModuleList(Conv(inputs[stride], channels, 3) for stride in strides)

    def forward(self, features):
        return {stride: blend(features[stride]) for stride, blend in zip(self.channels, self.blends, strict=True)}

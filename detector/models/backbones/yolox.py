"""YOLOX's backbone. Its Focus layer is written as the 6×6 convolution that it equals."""

from torch import nn

from detector.models.backbones.csp import BASE_CHANNELS, StagedBackbone
from detector.models.layers import (
    Activation,
    Conv,
    CrossStage,
    Multiple,
    PyramidPool,
    conv3x3,
    scaled_channels,
    scaled_repeats,
)


class YoloxBackbone(StagedBackbone):
    def __init__(
        self, width: Multiple, depth: Multiple, depthwise: bool = False, activation: Activation = "silu"
    ) -> None:
        widths = [scaled_channels(base, width) for base in BASE_CHANNELS]

        def cross_stage(channels: int, base: int, residual: bool) -> CrossStage:
            return CrossStage(channels, channels, scaled_repeats(base, depth), residual, activation, depthwise)

        stem = Conv(3, widths[0], 6, 2, activation)
        bodies = [
            *(cross_stage(channels, base, True) for channels, base in zip(widths[1:], (3, 9, 9), strict=False)),
            PyramidPool(widths[-1], activation),
        ]
        stages = [
            nn.Sequential(conv3x3(inputs, outputs, 2, activation, depthwise), body)
            for inputs, outputs, body in zip(widths, widths[1:], bodies, strict=False)
        ]
        super().__init__(stem, stages, cross_stage(widths[-1], 3, False), widths[1:])


BACKBONE = YoloxBackbone

"""The backbone of YOLOv8, YOLO11 and YOLO26, which differ in their stages' units and in what follows the pools."""

from typing import Annotated

import msgspec
from torch import nn

from detector.models.backbones.csp import BASE_CHANNELS, StagedBackbone
from detector.models.layers import Activation, Channels, Conv, Multiple, PyramidPool, scaled_channels
from detector.models.split_stages import AttentionStage, SplitStage, Units


class C2fBackbone(StagedBackbone):
    def __init__(
        self,
        width: Multiple,
        units: Units,
        max_channels: Channels = 1024,
        widen_early: bool = False,
        attention: Annotated[int, msgspec.Meta(ge=0, le=8)] = 0,
        linear_pool: bool = False,
        residual_pool: bool = False,
        activation: Activation = "silu",
    ) -> None:
        """With `widen_early`, as from YOLO11 on, the first two stages end with twice the channels that they work in."""
        inner = [scaled_channels(min(base, max_channels), width) for base in BASE_CHANNELS]
        outer = [inner[0], *(inner[2:4] if widen_early else inner[1:3]), *inner[3:]]
        stem = Conv(3, outer[0], 3, 2, activation)
        stages = [
            nn.Sequential(Conv(inputs, own, 3, 2, activation), SplitStage(own, outputs, own // 2, kinds, activation))
            for inputs, own, outputs, kinds in zip(outer, inner[1:], outer[1:], units, strict=False)
        ]
        pool = nn.Sequential(PyramidPool(outer[-1], activation, linear_pool, residual_pool))
        if attention:
            pool.append(AttentionStage(outer[-1], attention, activation))
        super().__init__(stem, stages, pool, outer[1:])


BACKBONE = C2fBackbone

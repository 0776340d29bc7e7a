"""The blocks that backbones, necks and heads share."""

import math
from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

Features = dict[int, Tensor]  # (batch, channels, rows, columns), by stride
Multiple = Annotated[float, msgspec.Meta(gt=0, le=4)]  # of the channels or the repeats of a family's size l
Channels = Annotated[int, msgspec.Meta(ge=1, le=8192)]
Activation = Literal["silu", "relu"]
ACTIVATIONS = {"silu": nn.SiLU, "relu": nn.ReLU, None: nn.Identity}


def scaled_channels(base: int, width: float) -> int:
    return 8 * math.ceil(base * width / 8)


def scaled_repeats(base: int, depth: float) -> int:
    return max(1, round(base * depth))


class Conv(nn.Sequential):
    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        act: Activation | None = "silu",
        groups: int = 1,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, (kernel - 1) // 2, groups=groups, bias=False)
        self.bn = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)  # published YOLO files presume this eps
        self.act = ACTIVATIONS[act]()


def conv3x3(inputs: int, outputs: int, stride: int, act: Activation, depthwise: bool) -> nn.Module:
    """One convolution, or the cheaper pair of a depthwise and a pointwise one."""
    if depthwise:
        return nn.Sequential(Conv(inputs, inputs, 3, stride, act, groups=inputs), Conv(inputs, outputs, act=act))
    return Conv(inputs, outputs, 3, stride, act)


class Bottleneck(nn.Module):
    def __init__(self, point: nn.Module, spatial: nn.Module, residual: bool) -> None:
        super().__init__()
        self.point, self.spatial, self.residual = point, spatial, residual

    def forward(self, features: Tensor) -> Tensor:
        change = self.spatial(self.point(features))
        return features + change if self.residual else change


class CrossStage(nn.Module):
    """YOLOv5's C3: half the channels pass through bottlenecks, and half go round them."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        repeats: int,
        residual: bool,
        act: Activation,
        depthwise: bool = False,
        first_kernel: int = 1,
    ) -> None:
        super().__init__()
        half = outputs // 2
        self.main = Conv(inputs, half, act=act)
        self.bypass = Conv(inputs, half, act=act)
        self.blocks = nn.Sequential(
            *(
                Bottleneck(Conv(half, half, first_kernel, act=act), conv3x3(half, half, 1, act, depthwise), residual)
                for _ in range(repeats)
            )
        )
        self.join = Conv(2 * half, outputs, act=act)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([self.blocks(self.main(features)), self.bypass(features)], 1))


class PyramidPool(nn.Module):
    """YOLOv5's SPPF: three 5×5 pools in a row see as far as pools of 5, 9 and 13."""

    def __init__(self, channels: int, act: Activation, linear: bool = False, residual: bool = False) -> None:
        """YOLO26's is residual, and linear before the pools."""
        super().__init__()
        self.reduce = Conv(channels, channels // 2, act=None if linear else act)
        self.join = Conv(2 * channels, channels, act=act)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        pools = [self.reduce(features)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, stride=1, padding=2))
        pooled = self.join(torch.cat(pools, 1))
        return features + pooled if self.residual else pooled


def upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")

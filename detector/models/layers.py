"""The blocks of YOLOv5's backbone and of both necks."""

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = type[nn.SiLU] | type[nn.ReLU]


class Conv(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, act: Activation = nn.SiLU) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - 1) // 2, bias=False)
        self.bn = nn.BatchNorm2d(outputs, eps=1e-3, momentum=0.03)  # YOLOv5's files presume this eps
        self.act = act()


class Bottleneck(nn.Module):
    def __init__(self, channels: int, residual: bool, act: Activation) -> None:
        super().__init__()
        self.point = Conv(channels, channels, act=act)
        self.spatial = Conv(channels, channels, 3, act=act)
        self.residual = residual

    def forward(self, features: Tensor) -> Tensor:
        change = self.spatial(self.point(features))
        return features + change if self.residual else change


class CrossStage(nn.Module):
    """YOLOv5's C3: half the channels pass through bottlenecks, and half go round them."""

    def __init__(self, inputs: int, outputs: int, repeats: int, residual: bool, act: Activation = nn.SiLU) -> None:
        super().__init__()
        half = outputs // 2
        self.main = Conv(inputs, half, act=act)
        self.bypass = Conv(inputs, half, act=act)
        self.blocks = nn.Sequential(*(Bottleneck(half, residual, act) for _ in range(repeats)))
        self.join = Conv(2 * half, outputs, act=act)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([self.blocks(self.main(features)), self.bypass(features)], 1))


class PyramidPool(nn.Module):
    """YOLOv5's SPPF: three 5×5 pools in a row see as far as pools of 5, 9 and 13."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.reduce = Conv(channels, channels // 2)
        self.join = Conv(2 * channels, channels)

    def forward(self, features: Tensor) -> Tensor:
        pools = [self.reduce(features)]
        for _ in range(3):
            pools.append(functional.max_pool2d(pools[-1], 5, stride=1, padding=2))
        return self.join(torch.cat(pools, 1))


def upsample(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0, mode="nearest")

"""The blocks of YOLOv8, YOLO11 and YOLO26.

Where those split one convolution's output, each part here has a convolution of its own. The arithmetic is the
same, but each part gets its own int8 range, and its channels can change alone.
"""

from collections.abc import Sequence
from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor, nn

from detector.models.attention import attend
from detector.models.layers import Activation, Bottleneck, Conv, CrossStage

# plain and residual are YOLOv8's bottlenecks. narrow (half as wide inside) and nested (a C3) are YOLO11's.
Unit = Literal["plain", "residual", "narrow", "nested", "attentive"]
Units = Annotated[list[Annotated[list[Unit], msgspec.Meta(max_length=12)]], msgspec.Meta(min_length=4, max_length=4)]
HEAD_CHANNELS = 64


class SplitStage(nn.Module):
    """C2f: both halves of the input, and the result of each unit in a chain on the second, are joined."""

    def __init__(self, inputs: int, outputs: int, half: int, units: Sequence[Unit], act: Activation) -> None:
        super().__init__()
        self.bypass, self.main = Conv(inputs, half, act=act), Conv(inputs, half, act=act)
        self.blocks = nn.ModuleList(_unit(kind, half, act) for kind in units)
        self.join = Conv((2 + len(units)) * half, outputs, act=act)

    def forward(self, features: Tensor) -> Tensor:
        parts = [self.bypass(features), self.main(features)]
        for block in self.blocks:
            parts.append(block(parts[-1]))
        return self.join(torch.cat(parts, 1))


class AttentionStage(nn.Module):
    """YOLO11's C2PSA: half the channels pass through attention, and half go round it."""

    def __init__(self, channels: int, repeats: int, act: Activation) -> None:
        super().__init__()
        self.bypass, self.main = Conv(channels, channels // 2, act=act), Conv(channels, channels // 2, act=act)
        self.blocks = nn.Sequential(*(AttentionBlock(channels // 2, act) for _ in range(repeats)))
        self.join = Conv(channels, channels, act=act)

    def forward(self, features: Tensor) -> Tensor:
        return self.join(torch.cat([self.bypass(features), self.blocks(self.main(features))], 1))


class AttentionBlock(nn.Module):
    """Self-attention, with a depthwise convolution of the values for position, and then a feed-forward pair."""

    def __init__(self, channels: int, act: Activation) -> None:
        super().__init__()
        self.heads = max(1, channels // HEAD_CHANNELS)
        self.query, self.key = Conv(channels, channels // 2, act=None), Conv(channels, channels // 2, act=None)
        self.value = Conv(channels, channels, act=None)
        self.position = Conv(channels, channels, 3, act=None, groups=channels)
        self.project = Conv(channels, channels, act=None)
        self.feed = nn.Sequential(Conv(channels, 2 * channels, act=act), Conv(2 * channels, channels, act=None))

    def forward(self, features: Tensor) -> Tensor:
        value = self.value(features)
        queries, keys, values = (
            each.chunk(self.heads, 1) for each in (self.query(features), self.key(features), value)
        )
        attended = torch.cat([attend(queries[head], keys[head], values[head]) for head in range(self.heads)], 1)
        features = features + self.project(attended + self.position(value))
        return features + self.feed(features)


def _unit(kind: Unit, channels: int, act: Activation) -> nn.Module:
    if kind == "nested":
        return CrossStage(channels, channels, 2, True, act, first_kernel=3)
    if kind == "attentive":
        return nn.Sequential(_unit("narrow", channels, act), AttentionBlock(channels, act))
    inner = channels // 2 if kind == "narrow" else channels
    return Bottleneck(Conv(channels, inner, 3, act=act), Conv(inner, channels, 3, act=act), kind != "plain")

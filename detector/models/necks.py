"""Necks: from a backbone's features to those at the strides that a head reads."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn

from detector.core.errors import InputError, require_choice
from detector.models.backbones import BackboneSpec, Features
from detector.models.layers import Activation, Conv, CrossStage, upsample

ACTIVATIONS: dict[str, Activation] = {"silu": nn.SiLU, "relu": nn.ReLU}


class Neck(nn.Module):
    """As it stands, no neck at all: the head reads the backbone."""

    def __init__(self, inputs: Mapping[int, int], strides: Sequence[int], spec: BackboneSpec) -> None:
        super().__init__()
        self.channels = dict(inputs)

    def forward(self, features: Features) -> Features:
        return features


class PathAggregation(Neck):
    """YOLOv5's PAN: meaning flows down to stride 8, then detail flows back up to stride 32."""

    def __init__(self, inputs: Mapping[int, int], strides: Sequence[int], spec: BackboneSpec) -> None:
        super().__init__(inputs, strides, spec)
        _require_strides("the backbone", inputs, (8, 16, 32))
        self.channels = {stride: spec.channels(32 * stride) for stride in (8, 16, 32)}
        fine, middle, coarse = self.channels.values()
        repeats, act = spec.repeats(3), ACTIVATIONS[spec.activation]
        self.reduce_32 = Conv(inputs[32], middle, act=act)
        self.down_16 = CrossStage(middle + inputs[16], middle, repeats, False, act)
        self.reduce_16 = Conv(middle, fine, act=act)
        self.down_8 = CrossStage(fine + inputs[8], fine, repeats, False, act)
        self.shrink_8 = Conv(fine, fine, 3, 2, act)
        self.up_16 = CrossStage(2 * fine, middle, repeats, False, act)
        self.shrink_16 = Conv(middle, middle, 3, 2, act)
        self.up_32 = CrossStage(2 * middle, coarse, repeats, False, act)

    def forward(self, features: Features) -> Features:
        top = self.reduce_32(features[32])
        centre = self.reduce_16(self.down_16(torch.cat([upsample(top), features[16]], 1)))
        fine = self.down_8(torch.cat([upsample(centre), features[8]], 1))
        middle = self.up_16(torch.cat([self.shrink_8(fine), centre], 1))
        coarse = self.up_32(torch.cat([self.shrink_16(middle), top], 1))
        return {8: fine, 16: middle, 32: coarse}


class Fusion(Neck):
    """One map: coarser features flow down to its stride, and the next finer ones are folded in for detail."""

    def __init__(self, inputs: Mapping[int, int], strides: Sequence[int], spec: BackboneSpec) -> None:
        super().__init__(inputs, strides, spec)
        self.stride = strides[0]
        _require_strides("the backbone", inputs, (self.stride // 2, self.stride))
        width, act = spec.channels(512), ACTIVATIONS[spec.activation]
        self.coarse_first = sorted((stride for stride in inputs if stride >= self.stride), reverse=True)
        self.laterals = nn.ModuleList(Conv(inputs[stride], width, act=act) for stride in self.coarse_first)
        self.detail = Conv(inputs[self.stride // 2], width, 3, 2, act)
        self.blend = nn.Sequential(Conv(width, width, 3, act=act), Conv(width, width, 3, act=act))
        self.channels = {self.stride: width}

    def forward(self, features: Features) -> Features:
        fused, *finer = (lateral(features[s]) for s, lateral in zip(self.coarse_first, self.laterals, strict=True))
        for lateral in finer:
            fused = upsample(fused) + lateral
        return {self.stride: self.blend(fused + self.detail(features[self.stride // 2]))}


NECKS = {"pan": PathAggregation, "fusion": Fusion, "none": Neck}


def build_neck(name: str, inputs: Mapping[int, int], strides: Sequence[int], spec: BackboneSpec) -> Neck:
    require_choice("neck", name, NECKS)
    neck = NECKS[name](inputs, strides, spec)
    _require_strides(f"the neck '{name}'", neck.channels, strides)
    return neck


def _require_strides(part: str, offered: Mapping[int, int], needed: Sequence[int]) -> None:
    if not set(needed) <= set(offered):
        raise InputError(f"Features at the strides {list(needed)} are needed, but {part} has {list(offered)}.")

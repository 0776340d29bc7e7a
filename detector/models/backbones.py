"""Backbones: RGB in 0..1 goes in, and features by stride come out."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec
import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.core.errors import InputError, first_line
from detector.models.layers import Conv, CrossStage, PyramidPool

Features = dict[int, Tensor]
Multiple = Annotated[float, msgspec.Meta(gt=0, le=4)]


@dataclass(frozen=True)
class BackboneSpec:
    family: Literal["csp", "timm"]
    name: str = ""  # timm's
    last_stride: Literal[1, 2] = 2  # 1 ends a ResNet at stride 16, as in PeopleNet
    width: Multiple = 0.25  # of YOLOv5l's channels; for a timm backbone this sizes the neck alone
    depth: Multiple = 0.33
    activation: Literal["silu", "relu"] = "silu"  # the neck's

    def channels(self, base: int) -> int:
        return 8 * math.ceil(base * self.width / 8)

    def repeats(self, base: int) -> int:
        return max(1, round(base * self.depth))


class Backbone(nn.Module):
    channels: dict[int, int]  # by stride


def build_backbone(spec: BackboneSpec, pretrained: bool | Path = False) -> Backbone:
    return CspBackbone(spec) if spec.family == "csp" else TimmBackbone(spec, pretrained)


class CspBackbone(Backbone):
    """YOLOv5's, from v6.0 on."""

    def __init__(self, spec: BackboneSpec) -> None:
        super().__init__()
        widths = [spec.channels(base) for base in (64, 128, 256, 512, 1024)]
        self.stem = Conv(3, widths[0], 6, 2)
        self.stages = nn.ModuleList(
            nn.Sequential(Conv(inputs, outputs, 3, 2), CrossStage(outputs, outputs, spec.repeats(base), residual=True))
            for inputs, outputs, base in zip(widths, widths[1:], (3, 6, 9, 3), strict=False)
        )
        self.pool = PyramidPool(widths[-1])
        self.channels = dict(zip((4, 8, 16, 32), widths[1:], strict=True))

    def forward(self, images: Tensor) -> Features:
        current, features = self.stem(images), {}
        for stride, stage in zip(self.channels, self.stages, strict=True):
            features[stride] = current = stage(current)
        return {**features, 32: self.pool(current)}


class TimmBackbone(Backbone):
    """An ImageNet classifier without its classifier, behind its own normalisation."""

    mean: Tensor
    variance: Tensor

    def __init__(self, spec: BackboneSpec, pretrained: bool | Path) -> None:
        super().__init__()
        self.body = _create_timm(spec.name, pretrained)
        info, statistics = self.body.feature_info, self.body.pretrained_cfg
        self.strides: list[int] = list(info.reduction())  # type: ignore[union-attr, operator]
        if spec.last_stride == 1:
            self._unstride_last_stage(spec.name)
        self.channels = dict(zip(self.strides, info.channels(), strict=True))  # type: ignore[union-attr, operator]
        self.register_buffer("mean", torch.tensor(statistics["mean"]).float())  # type: ignore[index]
        self.register_buffer("variance", torch.tensor(statistics["std"]).float() ** 2)  # type: ignore[index]

    def forward(self, images: Tensor) -> Features:
        # Spelt as a BatchNorm so that it is one operator, rounded once, in an int8 file.
        normalised = functional.batch_norm(images, self.mean, self.variance, eps=1e-12)
        return dict(zip(self.strides, self.body(normalised), strict=True))

    def _unstride_last_stage(self, name: str) -> None:
        if not hasattr(self.body, "layer4"):
            raise InputError(f"backbone.last_stride=1 needs a ResNet, and {name} is not one.")
        for layer in self.body.get_submodule("layer4").modules():
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
        self.strides[-1] //= 2


def _create_timm(name: str, pretrained: bool | Path) -> nn.Module:
    import timm

    # A name from a checkpoint must not reach timm's hub and folder prefixes.
    if ":" in name or not timm.is_model(name):
        raise InputError(f"timm has no model named '{name}'. Set backbone.name to one of timm.list_models().")
    if isinstance(pretrained, Path) and not pretrained.is_file():
        raise InputError(f"The file {pretrained}, given as pretrained=, does not exist.")
    source = {"file": str(pretrained)} if isinstance(pretrained, Path) else None
    try:
        if not pretrained or source or timm.models.get_pretrained_cfg(name).has_weights:  # type: ignore[union-attr]
            return timm.create_model(name, bool(pretrained), pretrained_cfg_overlay=source, features_only=True)
        cause = "none are published"
    except Exception as error:  # timm, the hub and its HTTP client share no narrower base
        if not pretrained:
            raise InputError(f"timm cannot use {name} as a backbone: {first_line(error)}") from None
        cause = first_line(error)
    raise InputError(
        f"Could not get the ImageNet weights of {name}: {cause}\n"
        f"Connect to huggingface.co and try again, or fetch timm/{name} elsewhere and give "
        "pretrained=model.safetensors, or train from random weights with pretrained=false."
    )

"""Any of timm's ImageNet classifiers, without its classifier."""

from pathlib import Path
from typing import Literal

import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.core.errors import InputError, first_line
from detector.models.backbones import Backbone
from detector.models.layers import Features


class TimmBackbone(Backbone):
    mean: Tensor
    variance: Tensor

    def __init__(self, name: str, last_stride: Literal[1, 2] = 2, pretrained: bool | Path = False) -> None:
        super().__init__()
        self.body = _create_timm(name, pretrained)
        info, statistics = self.body.feature_info, self.body.pretrained_cfg
        self.strides: list[int] = list(info.reduction())  # type: ignore[union-attr, operator]
        if last_stride == 1:
            self._unstride_last_stage(name)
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
        stage = self.body.get_submodule("layer4")
        for path, layer in list(stage.named_modules()):
            if isinstance(layer, nn.Conv2d):
                layer.stride = (1, 1)
            elif isinstance(layer, nn.AvgPool2d):  # a ResNet-D's shortcut shrinks by pooling
                stage.set_submodule(path, nn.Identity())
        self.strides[-1] //= 2


def _create_timm(name: str, pretrained: bool | Path) -> nn.Module:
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


BACKBONE = TimmBackbone

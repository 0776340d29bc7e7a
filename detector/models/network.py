"""Backbone, neck and head as one network, which ends at raw maps in every mode."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn

from detector.coding import build_coder
from detector.core.card import ModelCard
from detector.models.backbones import BackboneSpec, build_backbone
from detector.models.heads import find_head
from detector.models.heads.head import Maps
from detector.models.necks import build_neck


@dataclass(frozen=True)
class Architecture:
    backbone: BackboneSpec
    neck: str
    head: str


class Network(nn.Module):
    def __init__(self, architecture: Architecture, card: ModelCard, pretrained: bool | Path = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.coder = build_coder(card)
        self.backbone = build_backbone(architecture.backbone, pretrained)
        self.neck = build_neck(architecture.neck, self.backbone.channels, self.coder.strides, architecture.backbone)
        self.head = find_head(architecture.head)(self.coder, self.neck.channels)
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Maps:
        """`images`: (batch, 3, height, width), RGB in 0..1, with sides that 32 divides."""
        return self.head(self.neck(self.backbone(images)))

"""Backbone, neck and head as one network, which ends at raw maps in every mode."""

from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple, cast

import torch
from torch import Tensor, nn

from detector.coding import build_coder
from detector.coding.coder import Coder
from detector.core.card import ModelCard, Size
from detector.core.errors import InputError, first_line
from detector.models.architecture import Architecture
from detector.models.backbones import Backbone
from detector.models.branches import Branch
from detector.models.heads.head import Head, Maps
from detector.models.necks import Neck, require_strides
from detector.models.resizing import resize

PROBE_SIDE = 64


class Role(NamedTuple):
    """What a parameter belongs to, and its learning rate relative to that part's."""

    part: Literal["backbone", "neck", "tower", "head"]  # "head" is the output layers, and "tower" what feeds them
    scale: float = 1.0


class Network(nn.Module):
    def __init__(self, architecture: Architecture, card: ModelCard, pretrained: bool | Path = False) -> None:
        super().__init__()
        self.architecture = architecture
        self.coder = build_coder(card)
        self.backbone: Backbone = architecture.backbone.build("backbone", pretrained=pretrained)
        if resize(self.backbone, "backbone", architecture):
            self.backbone.channels = _channels(self.backbone)

        def coder(class_count: int) -> Coder:
            return build_coder(replace(card, class_names=card.class_names[:class_count]))

        first, *added = architecture.classes_by_head(len(card.class_names))
        self.neck, self.head = self._neck_and_head(coder(count := len(first)))
        self.branches = nn.ModuleList()
        for class_ids, stride in zip(added, architecture.shared_strides, strict=True):
            parts = deepcopy(self.backbone.later_stages(stride)), *self._neck_and_head(coder(len(class_ids)))
            earlier, count = coder(count), max(count, max(class_ids) + 1)
            self.branches.append(Branch(*parts, class_ids, earlier, coder(count)))
        self.to(memory_format=torch.channels_last)

    def forward(self, images: Tensor) -> Maps:
        """`images`: (batch, 3, height, width), RGB in 0..1, with sides that 32 divides."""
        features = self.backbone(images)
        maps = self.head(self.neck(features))
        for branch in self.branches:
            maps = branch(features, maps)
        return maps

    def newest_maps(self, images: Tensor) -> Maps:
        """Those of the last branch by itself, in its own classes."""
        return self.newest_branch.own_maps(self.backbone(images))

    @property
    def newest_branch(self) -> Branch:
        return cast(Branch, self.branches[-1])

    def roles(self) -> dict[Tensor, Role]:
        roles: dict[Tensor, Role] = {}
        owners: list[Any] = [self, *self.branches]
        for owner in owners:
            roles |= dict.fromkeys(owner.backbone.parameters(), Role("backbone"))
            roles |= dict.fromkeys(owner.neck.parameters(), Role("neck"))
            roles |= dict.fromkeys(owner.head.parameters(), Role("tower"))
            for layer, scale in owner.head.output_rates().items():
                roles |= dict.fromkeys(layer.parameters(), Role("head", scale))
        return roles

    def _neck_and_head(self, coder: Coder) -> tuple[Neck, Head]:
        neck = self.architecture.neck.build("neck", self.backbone.channels, coder.strides)
        require_strides(f"the neck '{self.architecture.neck.name}'", neck.channels, coder.strides)
        if resize(neck, "neck", self.architecture) or self.architecture.channels:
            neck.channels = _channels(self.backbone, neck)
        head = self.architecture.head.build("head", coder, neck.channels)
        resize(head, "head", self.architecture, keeps_outputs=head.output_rates())  # they follow the classes
        return neck, head

    @torch.no_grad()
    def require_fit(self, size: Size) -> None:
        """Refuse parts that do not work together at this size, before any time is spent on them."""
        expected = {
            name: (self.coder.slots * quantity.depth, size[0] // stride, size[1] // stride)
            for name, (stride, quantity) in self.coder.maps.items()
        }
        try:
            found = {name: tuple(each.shape[1:]) for name, each in self.eval()(torch.zeros(1, 3, *size)).items()}
            cause = None if found == expected else f"its maps are {found}, and its coder needs {expected}"
        except (RuntimeError, AssertionError) as error:
            cause = first_line(error)
        if cause:
            backbone, neck = self.architecture.backbone, self.architecture.neck.name
            raise InputError(
                f"The backbone {backbone.options.get('name', backbone.name)} with the neck '{neck}' does not work at "
                f"{size[1]}×{size[0]}: {cause.rstrip('.')}. Choose a backbone with channels-first maps."
            )


@torch.no_grad()
def _channels(*parts: nn.Module) -> dict[int, int]:
    """Of the features that these parts give in turn. The next part is built to read them."""
    chain = nn.Sequential(*parts)
    features = chain.eval()(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
    chain.train()
    return {stride: each.shape[1] for stride, each in features.items()}

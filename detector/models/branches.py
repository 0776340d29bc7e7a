"""Classes that were added to a trained model: a second head, with its own neck and last stages of the backbone.

The branch's maps are merged into the earlier ones, so the network's outputs are those of any model with these classes.
A slot holds one box. It goes to the branch only where the branch is the surer of the two.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from detector.coding.coder import Coder, Quantity
from detector.models.heads.head import Head, Maps
from detector.models.layers import Features
from detector.models.necks import Neck

LEAD = 0.04  # the branch takes a slot if its score is higher by this much
SHARPNESS = 250.0  # of that choice. With no lead at all, the branch's share of a box is e^-10
PENALTY = 3.0  # for a class's logit, for each logit of objectness that its slot has gained from the other head


class Branch(nn.Module):
    def __init__(
        self, stages: nn.Module | None, neck: Neck, head: Head, class_ids: Sequence[int], earlier: Coder, merged: Coder
    ) -> None:
        """`class_ids` are the head's classes in the merged maps. One that the earlier maps have too replaces theirs."""
        super().__init__()
        self.backbone, self.neck, self.head, self.coder = stages or nn.Identity(), neck, head, merged
        coders = earlier, head.coder
        self._shared = [each for each in merged.quantities if merged.channel_classes(each) is None]
        self._objectness = next((each for each in self._shared if each.is_score), None)
        self._runs = {
            each.name: _runs(merged, each.name, coders, class_ids)
            for each in merged.quantities
            if each not in self._shared
        }

        scores = [each for each in merged.quantities if each.is_score]
        self._confidence = merged.gate or (self._objectness or scores[0]).name
        self.choices = nn.ModuleDict()
        for each in self._shared:
            theirs, ours = (_spread(merged, each.name) @ _spread(coder, self._confidence).T for coder in coders)
            self.choices[each.name] = _Fixed(SHARPNESS * np.hstack([-theirs, ours]), -SHARPNESS * LEAD)
        self.penalties = nn.ModuleDict(
            {
                each.name: nn.ModuleList(_Fixed(-PENALTY * _spread(coder, each.name)) for coder in coders)
                for each in scores
                if self._objectness and each not in self._shared
            }
        )

    def own_maps(self, features: Features) -> Maps:
        return self.head(self.neck(self.backbone(features)))

    def forward(self, features: Features, earlier: Maps) -> Maps:
        own, merged = self.own_maps(features), dict(earlier)
        for stride in self.coder.strides:
            pairs = {
                each.name: (earlier[each.map_name(stride)], own[each.map_name(stride)])
                for each in self.coder.quantities
            }
            by_quantity = self._merge(pairs)
            merged |= {each.map_name(stride): by_quantity[each.name] for each in self.coder.quantities}
        return merged

    def _merge(self, pairs: dict[str, tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
        """One stride's maps by quantity, from the earlier one and the branch's of each. int8 has no subtraction."""
        merged = {}
        if self._shared:
            confidences = torch.cat([each.sigmoid() for each in pairs[self._confidence]], 1)
            for name, choice in self.choices.items():
                share, (earlier, own) = choice(confidences).sigmoid(), pairs[name]
                merged[name] = earlier * (share * -1 + 1) + own * share
        for name, runs in self._runs.items():
            sources: Sequence[Tensor] = pairs[name]
            if self._objectness and name in self.penalties:  # or a class would score by the other head's objectness
                gains = ((merged[self._objectness.name] + each * -1).relu() for each in pairs[self._objectness.name])
                penalties = self.penalties[name].children()
                sources = [each + penalty(gain) for each, penalty, gain in zip(sources, penalties, gains, strict=True)]
            merged[name] = torch.cat([sources[source][:, start:stop] for source, start, stop in runs], 1)
        return merged


class _Fixed(nn.Module):
    """A 1×1 convolution that is neither trained nor saved."""

    weight: Tensor
    bias: Tensor

    def __init__(self, matrix: np.ndarray, bias: float = 0.0) -> None:
        super().__init__()
        self.register_buffer("weight", torch.tensor(matrix[..., None, None], dtype=torch.float32), persistent=False)
        self.register_buffer("bias", torch.full((len(matrix),), bias), persistent=False)

    def forward(self, maps: Tensor) -> Tensor:
        return torch.conv2d(maps, self.weight, self.bias)


def _quantity(coder: Coder, name: str) -> Quantity:
    return next(each for each in coder.quantities if each.name == name)


def _spread(coder: Coder, name: str) -> np.ndarray:
    """(channels, slots): 1 where a channel of that quantity belongs to a slot."""
    return np.eye(coder.slots).repeat(_quantity(coder, name).depth, axis=0)


def _runs(merged: Coder, name: str, coders: Sequence[Coder], class_ids: Sequence[int]) -> list[tuple[int, int, int]]:
    """The slices that make up a merged map: 0 for the earlier map or 1 for the branch's, a start and a stop."""
    channels: dict[int, list[tuple[int, int]]] = {}
    for source, (coder, ids) in enumerate(zip(coders, (range(coders[0].class_count), class_ids), strict=True)):
        classes = coder.channel_classes(_quantity(coder, name))
        for own_id, class_id in enumerate(ids):
            channels[class_id] = [(source, each) for each in np.flatnonzero(classes == own_id).tolist()]

    runs: list[tuple[int, int, int]] = []
    for class_id in np.asarray(merged.channel_classes(_quantity(merged, name))).tolist():
        source, channel = channels[class_id].pop(0)
        goes_on = runs and (runs[-1][0], runs[-1][2]) == (source, channel)
        runs.append((source, runs.pop()[1] if goes_on else channel, channel + 1))
    return runs

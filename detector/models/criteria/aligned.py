"""The anchor-free heads' criterion. As in TOOD, an object goes to the cells that already predict it best."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from detector.coding.coder import Coder
from detector.core.card import Positive
from detector.core.checking import checked
from detector.models.arrays import TorchOps
from detector.models.criteria.criterion import Criterion, Labels, Maps
from detector.models.criteria.slots import (
    Grid,
    Slots,
    labelled_classes,
    outside_ignored,
    paired_overlaps,
    read_slots,
    take,
)

RADIUS = 2  # cells from an object's centre, at each stride. The cost then grows with the objects alone
WINDOW = np.mgrid[-RADIUS : RADIUS + 1, -RADIUS : RADIUS + 1].reshape(2, -1).T.astype(np.float32)
LEAST_HALF_SIDE = 0.5  # cells of the finest grid: a tiny box is grown until it holds a cell's centre


class Matches(NamedTuple):
    indices: Tensor  # (batch, N, cells): each object's slots
    qualities: Tensor  # the score that each should give, which is 0 where there is no match


@dataclass(frozen=True)
class AlignedMatcher:
    cells: Annotated[int, msgspec.Meta(ge=1, le=len(WINDOW))]  # for each object, at most
    score_power: Positive
    overlap_power: Positive

    @torch.no_grad()
    def __call__(self, ops: TorchOps, slots: Slots, logits: Tensor, labels: Labels) -> Matches:
        indices, allowed = _candidates(ops, slots.grids, labels)
        iou, _ = paired_overlaps(take(slots.boxes, indices), labels.boxes[:, :, None])
        places = indices * logits.shape[2] + labels.object_classes[..., None]
        scores = logits.flatten(1).gather(1, places.flatten(1)).view_as(iou).sigmoid()
        alignment = (scores**self.score_power * iou**self.overlap_power + 1e-30) * allowed
        alignment, best = alignment.topk(self.cells, dim=2)
        indices, iou = indices.gather(2, best), iou.gather(2, best) * (alignment > 0)

        # A slot that two objects claim follows the one that it overlaps more.
        most = torch.zeros_like(logits[..., 0]).scatter_reduce(1, indices.flatten(1), iou.flatten(1), "amax")
        kept = iou >= most.gather(1, indices.flatten(1)).view_as(iou)
        alignment, iou = alignment * kept, iou * kept
        return Matches(
            indices, alignment / alignment.amax(2, keepdim=True).clamp(min=1e-30) * iou.amax(2, keepdim=True)
        )


def _candidates(ops: TorchOps, grids: list[Grid], labels: Labels) -> tuple[Tensor, Tensor]:
    """(batch, N, K): the slots round each object's centre, and whether their own centres lie in it."""
    near, far = labels.boxes[:, :, None, :2], labels.boxes[:, :, None, 2:]
    centre, half_size = (near + far) / 2, ((far - near) / 2).clamp(min=LEAST_HALF_SIDE * grids[0].stride)
    indices, allowed = [], []
    for grid in grids:
        positions = (centre / grid.stride).floor() + ops.constant(WINDOW)
        cells, on_grid = grid.locate(positions)
        indices.append(grid.first + cells)
        allowed.append(on_grid & (((positions + 0.5) * grid.stride - centre).abs() <= half_size).all(dim=3))
    return torch.cat(indices, 2), torch.cat(allowed, 2) & labels.is_object[..., None]


@dataclass(frozen=True)
class AlignedLoss:
    box: float
    classes: float
    matcher: AlignedMatcher
    sides: float = 0.0  # for a head that predicts distributions


class AlignedCriterion(Criterion):
    """For a coder of one slot, with a `classes` quantity and perhaps an `objectness` that multiplies it."""

    def __init__(self, coder: Coder, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        super().__init__(coder, class_weights, settings)
        self.settings = checked(settings, AlignedLoss, "head.loss.")

    def forward(self, maps: Maps, labels: Labels) -> dict[str, Tensor]:
        slots = read_slots(self.coder, self.ops, maps)
        logits, class_ids = _score_logits(slots.raw), labels.object_classes[..., None]
        indices, qualities = self.settings.matcher(self.ops, slots, logits, labels)
        weights = self.class_weights[class_ids] * qualities

        nothing, places = torch.zeros_like(logits).flatten(1), (indices * logits.shape[2] + class_ids).flatten(1)
        wanted = nothing.scatter_reduce(1, places, qualities.flatten(1), "amax").view_as(logits)
        background = torch.cat([outside_ignored(labels, grid, logits.shape[2]) for grid in slots.grids], 1)
        if labels.are_partial:  # A matched slot finds that object's box, so it is wrong for every other class.
            background &= labelled_classes(labels, slots.grids) | (wanted > 0).any(2, keepdim=True)
        counted = (background | (wanted > 0)) * self.class_weights
        sums = {name: (weights * each).sum() for name, each in self.box_losses(slots, indices, labels).items()}
        sums["classes"] = cross_entropy(logits, wanted, counted, reduction="sum")
        total = weights.sum().clamp(min=len(logits))
        return {name: getattr(self.settings, name) * each / total for name, each in sums.items()}

    def box_losses(self, slots: Slots, indices: Tensor, labels: Labels) -> dict[str, Tensor]:
        """Each term for each match, unweighted."""
        return {"box": 1 - paired_overlaps(take(slots.boxes, indices), labels.boxes[:, :, None])[1]}


class DistributionCriterion(AlignedCriterion):
    """Adds the distribution focal loss: the two bins next to each true distance should hold all of its probability."""

    def box_losses(self, slots: Slots, indices: Tensor, labels: Labels) -> dict[str, Tensor]:
        logits = take(slots.raw["sides"], indices).unflatten(3, (4, -1))
        bins = logits.shape[4]
        centres = torch.cat([(self.ops.grid(g.rows, g.columns) + 0.5) * g.stride for g in slots.grids])[indices]
        strides = torch.cat([centres.new_full((g.rows * g.columns, 1), g.stride) for g in slots.grids])[indices]
        true = labels.boxes[:, :, None]
        distances = (torch.cat([centres - true[..., :2], true[..., 2:] - centres], 3) / strides)[..., None]
        if bins == 1:  # the value is the distance itself
            errors = (logits - distances).abs() / distances.clamp(min=1)
        else:
            gaps = (distances.clamp(0, bins - 1) - torch.arange(bins, device=logits.device)).abs()
            errors = (gaps - 1).clamp(max=0) * logits.log_softmax(4)
        return super().box_losses(slots, indices, labels) | {"sides": errors.sum(4).mean(3)}


def _score_logits(raw: dict[str, Tensor]) -> Tensor:
    """(batch, slots, classes). Two sigmoids' product has the odds 1 / (e^-a + e^-b + e^-(a + b))."""
    if "objectness" not in raw:
        return raw["classes"]
    first, second = -raw["objectness"], -raw["classes"]
    return -torch.logaddexp(torch.logaddexp(first, second), first + second)

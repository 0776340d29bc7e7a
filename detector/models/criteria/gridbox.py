"""The gridbox head's criterion: TAO's loss, and a better one on the same tensors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from detector.coding.gridbox import UNIT, GridboxCoder
from detector.core.checking import checked
from detector.models.criteria.coverage import Coverage, Ellipse, rasterise
from detector.models.criteria.criterion import Criterion, Labels, Maps
from detector.models.criteria.slots import labelled_classes, outside_ignored, paired_overlaps, read_slots, take

TAO_FOREGROUND_WEIGHT = 0.05


@dataclass(frozen=True)
class GridboxLoss:
    kind: Literal["quality", "tao"]
    box: float
    coverage: float
    ellipse: Ellipse


class GridboxCriterion(Criterion):
    def __init__(self, coder: GridboxCoder, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        super().__init__(coder, class_weights, settings)
        self.settings = checked(settings, GridboxLoss, "head.loss.")

    def forward(self, maps: Maps, labels: Labels) -> dict[str, Tensor]:
        found, raw, (grid,) = read_slots(self.coder, self.ops, maps)
        coverage = rasterise(labels, grid, self.coder.class_count, self.settings.ellipse)
        background = outside_ignored(labels, grid, self.coder.class_count)
        if labels.are_partial:
            background &= labelled_classes(labels, [grid])
        counts = background.flatten(1) | (coverage.shares > 0)
        counted = counts * self.class_weights.repeat(grid.rows * grid.columns)
        loss = _tao if self.settings.kind == "tao" else _quality
        box, covering = loss(raw["coverage"][..., 0], found, take(labels.boxes, coverage.owners), coverage, counted)
        return {"box": self.settings.box * box, "coverage": self.settings.coverage * covering}


def _quality(logits: Tensor, found: Tensor, true: Tensor, coverage: Coverage, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Coverage learns how good its cell's box is, so that NMS keeps the best box."""
    shares, owners, radii = coverage
    # Relative to each object's own cells, so that large and small objects count equally.
    total, fullest = (
        torch.zeros_like(radii[..., 0]).scatter_reduce(1, owners, shares, how).gather(1, owners).clamp(min=1e-6)
        for how in ("sum", "amax")
    )
    weights, shares = counted * shares / total, shares / fullest
    iou, generalised = paired_overlaps(found, true)
    # Distances are linear, so a box can turn inside out. There IoU has no gradient, and this term has.
    error = ((found - true).abs() / (true[..., 2:] - true[..., :2]).clamp(min=16).repeat(1, 1, 2)).mean(dim=2)
    box = (weights * (1 - generalised + error / 2)).sum() / weights.sum().clamp(min=1)

    wanted = iou.detach() * shares
    focus = (wanted - logits.sigmoid()).square()  # easy background would otherwise drown the objects
    covering = (counted * focus * cross_entropy(logits, wanted, reduction="none")).sum()
    return box, covering / shares.sum().clamp(min=len(logits))


def _tao(logits: Tensor, found: Tensor, true: Tensor, coverage: Coverage, counted: Tensor) -> tuple[Tensor, Tensor]:
    """Means over all cells: L1 on the distances, and cross-entropy that weighs the foreground down."""
    shares, owners, radii = coverage
    weights = counted * shares / (4 * radii[..., 0] * radii[..., 1]).clamp(min=1).gather(1, owners)
    box = (weights * (found - true).abs().mean(dim=2) / UNIT).mean()
    balance = torch.where(shares > 0.5, TAO_FOREGROUND_WEIGHT, 1 - TAO_FOREGROUND_WEIGHT)
    return box, cross_entropy(logits, shares, counted * balance)

"""DetectNet_v2's gridbox head, with TAO's loss and a better one on the same tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from detector.coding.gridbox import UNIT, GridboxCoder
from detector.core.card import Size
from detector.core.checking import checked
from detector.models.heads.coverage import NO_OWNER, Ellipse, rasterise
from detector.models.heads.head import Criterion, Head, Labels, Maps, Targets
from detector.models.heads.matches import background_mask, objects_of, paired_overlaps, read_slots

TAO_FOREGROUND_WEIGHT = 0.05


@dataclass(frozen=True)
class GridboxLoss:
    kind: Literal["quality", "tao"]
    box: float
    coverage: float
    ellipse: Ellipse


class GridboxCriterion(Criterion):
    coder: GridboxCoder

    def __init__(self, coder: GridboxCoder, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        super().__init__(coder, class_weights, settings)
        self.settings = checked(settings, GridboxLoss, "head.loss.")
        (self.stride,) = coder.strides

    def assign(self, batch: Sequence[Labels], canvas: Size) -> dict[str, np.ndarray]:
        objects, classes = objects_of(batch), self.coder.class_count
        grid = canvas[0] // self.stride, canvas[1] // self.stride
        coverage = rasterise(objects, (len(batch), *grid, classes), self.stride, self.settings.ellipse)
        owned = coverage.owners != NO_OWNER
        owner, shares = coverage.owners[owned], coverage.shares[owned]
        # Either way, large and small objects count about equally.
        if self.settings.kind == "tao":
            weights = shares / np.maximum(1, 4 * coverage.radii.prod(axis=1))[owner]
        else:
            weights = shares / np.bincount(owner, shares)[owner]
            fullest = np.zeros(len(objects.boxes), np.float32)
            np.maximum.at(fullest, owner, shares)
            shares = shares / fullest[owner]
        return {
            "places": np.argwhere(owned),
            "boxes": objects.boxes[owner],
            "shares": shares,
            "weights": (weights * self.class_weights[objects.class_ids[owner]]).astype(np.float32),
            "counted": (background_mask(batch, grid, self.stride, classes) | owned) * self.class_weights,
        }

    def losses(self, maps: Maps, targets: Targets) -> dict[str, Tensor]:
        logits = maps[f"coverage_{self.stride}"].permute(0, 2, 3, 1)
        found, _ = read_slots(self.coder, maps, self.stride, targets["places"])
        box, coverage = (_tao if self.settings.kind == "tao" else _quality)(logits, found, targets)
        return {"box": self.settings.box * box, "coverage": self.settings.coverage * coverage}


def _quality(logits: Tensor, found: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Coverage learns how good its cell's box is, so that NMS keeps the best box."""
    true, weights = targets["boxes"], targets["weights"]
    iou, generalised = paired_overlaps(found, true)
    # Distances are linear, so a box can turn inside out. There IoU has no gradient, and this term has.
    error = ((found - true).abs() / (true[:, 2:] - true[:, :2]).clamp(min=16).repeat(1, 2)).mean(dim=1)
    box = (weights * (1 - generalised + error / 2)).sum() / weights.sum().clamp(min=1)

    wanted = _painted(logits, targets["places"], iou.detach() * targets["shares"])
    focus = (wanted - logits.sigmoid()).square()  # easy background would otherwise drown the objects
    coverage = (targets["counted"] * focus * cross_entropy(logits, wanted, reduction="none")).sum()
    return box, coverage / targets["shares"].sum().clamp(min=len(logits))


def _tao(logits: Tensor, found: Tensor, targets: Targets) -> tuple[Tensor, Tensor]:
    """Means over all cells: L1 on the distances, and cross-entropy that weighs the foreground down."""
    box = (targets["weights"] * (found - targets["boxes"]).abs().mean(dim=1) / UNIT).sum() / logits.numel()
    wanted = _painted(logits, targets["places"], targets["shares"])
    weights = targets["counted"] * torch.where(wanted > 0.5, TAO_FOREGROUND_WEIGHT, 1 - TAO_FOREGROUND_WEIGHT)
    return box, cross_entropy(logits, wanted, weights)


def _painted(like: Tensor, places: Tensor, values: Tensor) -> Tensor:
    return torch.zeros_like(like).index_put_(tuple(places.T), values)


class GridboxHead(Head):
    criterion = GridboxCriterion

    def prior(self, quantity: str, stride: int) -> float:
        return stride / UNIT if quantity == "distances" else super().prior(quantity, stride)


HEAD = GridboxHead

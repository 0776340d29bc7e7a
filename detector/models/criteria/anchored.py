"""YOLOv5's criterion: objects are matched to anchors by shape, and there are three losses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from detector.coding.anchors import REACH
from detector.coding.yolo import YoloCoder
from detector.core.checking import checked
from detector.models.criteria.criterion import Criterion, Labels, Maps
from detector.models.criteria.slots import Grid, labelled_classes, outside_ignored, paired_overlaps, read_slots, take

NEIGHBOURS = np.array([[0, 0], [1, 0], [0, 1]], np.float32)  # a cell itself, and one step along each axis


@dataclass(frozen=True)
class Gains:
    box: float
    objectness: float
    classes: float


class AnchorCriterion(Criterion):
    coder: YoloCoder

    def __init__(self, coder: YoloCoder, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        super().__init__(coder, class_weights, settings)
        self.gains = checked(settings, Gains, "head.loss.")

    def match(self, labels: Labels, grids: list[Grid]) -> tuple[Tensor, Tensor]:
        """(batch, N, K): the slots that each object could go to, and whether it does.

        It goes to each anchor within reach of its shape, in its own cell and the two nearest.
        """
        near, far = labels.boxes[..., :2], labels.boxes[..., 2:]
        ratios = (far - near)[:, :, None, None] / self.ops.constant(self.coder.anchors)
        misfits = torch.maximum(ratios, 1 / ratios).amax(dim=-1)
        # The best anchor always matches, so that no object goes untrained.
        fits = (misfits < REACH) | (misfits == misfits.amin(dim=(2, 3), keepdim=True))
        indices, matched, slots = [], [], torch.arange(self.coder.slots, device=near.device)
        for level, grid in enumerate(grids):
            centres = (near + far)[:, :, None] / (2 * grid.stride)
            towards = torch.where(centres % 1 < 0.5, -1, 1)
            cells, inside = grid.locate(centres.floor() + towards * self.ops.constant(NEIGHBOURS))
            indices.append((grid.first + cells[..., None] * len(slots) + slots).flatten(2))
            matched.append((inside[..., None] & fits[:, :, level, None]).flatten(2))
        return torch.cat(indices, 2), torch.cat(matched, 2) & labels.is_object[..., None]

    def forward(self, maps: Maps, labels: Labels) -> dict[str, Tensor]:
        """Sums over slots, divided by the number of matches, so that no gain depends on size or classes."""
        slots, class_ids = read_slots(self.coder, self.ops, maps), labels.object_classes
        indices, matched = self.match(labels, slots.grids)
        iou, generalised = paired_overlaps(take(slots.boxes, indices), labels.boxes[:, :, None])
        objectness, classes, places = slots.raw["objectness"][..., 0], slots.raw["classes"], indices.flatten(1)

        with torch.no_grad():
            # Objectness learns how good a slot's box is. A slot that two objects claim follows the nearer.
            nothing = torch.zeros_like(objectness)
            quality = nothing.scatter_reduce(1, places, (iou * matched).flatten(1), "amax")
            is_nearest = matched & (iou >= quality.gather(1, places).view_as(iou))
            weights = self.class_weights[class_ids][..., None] * is_nearest
            claimed = nothing.scatter_reduce(1, places, weights.flatten(1), "amax")
            background = torch.cat([outside_ignored(labels, grid) for grid in slots.grids], 1)
            background = background.expand(-1, -1, self.coder.slots)
            if labels.are_partial:
                background = background * _labelled_share(classes, labelled_classes(labels, slots.grids))
            counted = torch.where(claimed > 0, claimed, background.flatten(1))
            true_classes = class_ids[..., None, None] == torch.arange(classes.shape[2], device=classes.device)
        classes = take(classes, indices)
        sums = {
            "box": (weights * (1 - generalised)).sum(),
            # Squared, so that exact boxes rank well above loose ones.
            "objectness": cross_entropy(objectness, quality.square(), counted, reduction="sum"),
            "classes": cross_entropy(
                classes, true_classes.float().expand_as(classes), weights[..., None], reduction="sum"
            ),
        }
        matches = weights.sum().clamp(min=len(objectness))
        return {name: getattr(self.gains, name) * total / matches for name, total in sums.items()}


def _labelled_share(logits: Tensor, labelled: Tensor) -> Tensor:
    """(batch, cells, slots): the chance that an object in a slot would be of a labelled class, and so have a box.

    Objectness is one for all classes. Leaving it out wherever a class is unlabelled could leave no background at all.
    """
    scores = logits.unflatten(1, (labelled.shape[1], -1)).sigmoid().clamp(min=1e-30)
    return (scores * labelled[:, :, None]).sum(3) / scores.sum(3)

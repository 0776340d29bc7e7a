"""YOLOv5's Detect head: matching by shape to anchors, and its three losses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import one_hot

from detector.coding.anchors import REACH, misfit
from detector.coding.yolo import YoloCoder
from detector.core.boxes import sizes
from detector.core.card import Size
from detector.core.checking import checked
from detector.models.heads.head import Criterion, Head, Labels, Maps, Targets, logit
from detector.models.heads.matches import background_mask, objects_of, paired_overlaps, read_slots


@dataclass(frozen=True)
class YoloGains:
    box: float
    objectness: float
    classes: float


class YoloCriterion(Criterion):
    coder: YoloCoder

    def __init__(self, coder: YoloCoder, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        super().__init__(coder, class_weights, settings)
        self.gains = checked(settings, YoloGains, "head.loss.")

    def assign(self, batch: Sequence[Labels], canvas: Size) -> dict[str, np.ndarray]:
        """An object goes to each anchor within reach of its shape, in its own cell and the two nearest."""
        objects, anchors = objects_of(batch), self.coder.anchors
        misfits = misfit(sizes(objects.boxes), anchors.reshape(-1, 2))
        # The best anchor always matches, so that no object goes untrained.
        matches = (misfits < REACH) | (misfits == misfits.min(axis=1, keepdims=True))
        centres = (objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2

        targets, owners, indices = {}, [], []
        background: list[np.ndarray] = []  # of every slot of every stride, in the order that `indices` counts
        for level, stride in enumerate(self.coder.strides):
            grid = canvas[0] // stride, canvas[1] // stride
            matched, slots = np.nonzero(matches.reshape(-1, *anchors.shape[:2])[:, level])
            cells = _three_nearest_cells(centres[matched] / stride)
            inside = ((cells >= 0) & (cells < grid[::-1])).all(axis=1)
            matched, slots = np.tile(matched, 3)[inside], np.tile(slots, 3)[inside]
            places = np.column_stack([objects.images[matched], cells[inside, ::-1], slots])
            mask = background_mask(batch, grid, stride).repeat(self.coder.slots, axis=3)
            targets[f"places_{stride}"] = places
            owners.append(matched)
            indices.append(sum(map(len, background)) + np.ravel_multi_index(tuple(places.T), mask.shape))
            background.append(mask.ravel())
        owner = np.concatenate(owners)
        return targets | {
            "indices": np.concatenate(indices),
            "background": np.concatenate(background),
            "boxes": objects.boxes[owner],
            "class_ids": objects.class_ids[owner],
            "weights": self.class_weights[objects.class_ids[owner]],
        }

    def losses(self, maps: Maps, targets: Targets) -> dict[str, Tensor]:
        """Sums over slots, divided by the number of matches, so that no gain depends on size or classes."""
        strides, indices = self.coder.strides, targets["indices"]
        matched = [read_slots(self.coder, maps, stride, targets[f"places_{stride}"]) for stride in strides]
        iou, generalised = paired_overlaps(torch.cat([boxes for boxes, _ in matched]), targets["boxes"])
        classes = torch.cat([raw["classes"] for _, raw in matched])
        levels = [maps[f"objectness_{stride}"].permute(0, 2, 3, 1) for stride in strides]
        objectness = torch.cat([level.flatten() for level in levels])

        with torch.no_grad():
            # Objectness learns how good a slot's box is. A slot that two objects claim follows the nearer.
            quality = torch.zeros_like(objectness).scatter_reduce(0, indices, iou, "amax")
            weights = targets["weights"] * (iou >= quality[indices])
            quality = quality.square()  # so that exact boxes rank well above loose ones
            counted = targets["background"].float().scatter_reduce(0, indices, weights, "amax", include_self=False)
        true_classes = one_hot(targets["class_ids"], self.coder.class_count).float()
        sums = {
            "box": (weights * (1 - generalised)).sum(),
            "objectness": cross_entropy(objectness, quality, counted, reduction="sum"),
            "classes": cross_entropy(classes, true_classes, weights[:, None], reduction="sum"),
        }
        matches = weights.sum().clamp(min=len(levels[0]))
        return {name: getattr(self.gains, name) * total / matches for name, total in sums.items()}


def _three_nearest_cells(centres: np.ndarray) -> np.ndarray:
    own, fraction = np.divmod(centres, 1)
    towards = np.where(fraction < 0.5, -1, 1)
    return np.concatenate([own, own + towards * (1, 0), own + towards * (0, 1)]).astype(np.int64)


class YoloHead(Head):
    criterion = YoloCriterion

    def prior(self, quantity: str, stride: int) -> float:
        if quantity == "objectness":
            return logit(min(8 / (640 / stride) ** 2, 0.02))  # eight objects in a 640 px image
        return logit(min(1 / self.coder.class_count, 0.99)) if quantity == "classes" else 0.0


HEAD = YoloHead

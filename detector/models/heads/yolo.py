"""YOLOv5's Detect head: matching by shape to anchors, and its three losses."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy
from torch.nn.functional import one_hot

from detector.coding.anchors import misfit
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
    topk: int = 0
    focal: float = 0
    reach: float = 4.0
    per_object: float = 0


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
        matches = (misfits < self.gains.reach) | (misfits == misfits.min(axis=1, keepdims=True))
        centres = (objects.boxes[:, :2] + objects.boxes[:, 2:]) / 2

        targets, owners = {}, []
        for level, stride in enumerate(self.coder.strides):
            grid = canvas[0] // stride, canvas[1] // stride
            matched, slots = np.nonzero(matches.reshape(-1, *anchors.shape[:2])[:, level])
            own, fraction = np.divmod(centres[matched] / stride, 1)
            towards = np.where(fraction < 0.5, -1, 1)
            cells = np.concatenate([own, own + towards * (1, 0), own + towards * (0, 1)]).astype(np.int64)
            inside = ((cells >= 0) & (cells < grid[::-1])).all(axis=1)
            matched, slots = np.tile(matched, 3)[inside], np.tile(slots, 3)[inside]
            targets[f"places_{stride}"] = np.column_stack(
                [objects.images[matched], cells[inside, ::-1], slots]
            )
            targets[f"background_{stride}"] = background_mask(batch, grid, stride)
            owners.append(matched)
        owner = np.concatenate(owners)
        class_ids = objects.class_ids[owner]
        weights = (
            self.class_weights[class_ids]
            * (np.bincount(owner)[owner] / 12).astype(np.float32) ** -self.gains.per_object
        )
        return {
            **targets,
            "owner": owner,
            "boxes": objects.boxes[owner],
            "class_ids": class_ids,
            "weights": weights,
        }

    def losses(self, maps: Maps, targets: Targets) -> dict[str, Tensor]:
        found, class_logits, flat, gates, background = [], [], [], [], []
        offset = 0
        for stride in self.coder.strides:
            places, gate = targets[f"places_{stride}"], maps[f"objectness_{stride}"].permute(0, 2, 3, 1)
            boxes, raw = read_slots(self.coder, maps, stride, places)
            found.append(boxes)
            class_logits.append(raw["classes"])
            flat.append(
                offset
                + ((places[:, 0] * gate.shape[1] + places[:, 1]) * gate.shape[2] + places[:, 2])
                * gate.shape[3]
                + places[:, 3]
            )
            gates.append(gate.flatten())
            background.append(targets[f"background_{stride}"].expand_as(gate).flatten())
            offset += gate.numel()
        objectness, slots, logits = torch.cat(gates), torch.cat(flat), torch.cat(class_logits)
        iou, generalised = paired_overlaps(torch.cat(found), targets["boxes"])

        with torch.no_grad():
            keep = torch.ones_like(iou)
            if self.gains.topk and len(iou):
                owner = targets["owner"]
                merit = iou**6 * (objectness[slots].sigmoid()) ** 0.5
                order = (owner * 2.0 + 1 - merit.double() ** 0.1).argsort()
                starts = torch.searchsorted(owner[order], owner[order])
                rank = torch.empty_like(order)
                rank[order] = torch.arange(len(order)) - starts
                keep = (rank < self.gains.topk).float()
            # Objectness learns how good a slot's box is. A slot that two objects claim follows the nearer.
            quality = torch.zeros_like(objectness).scatter_reduce(0, slots, iou * keep, "amax")
            weights = targets["weights"] * (iou >= quality[slots]) * keep
            counted = torch.cat(background).float().scatter(0, slots, 1.0)
            counted.scatter_reduce_(0, slots, weights + (weights == 0), "amax", include_self=False)
            if self.gains.focal:
                counted = counted * (quality - objectness.sigmoid()).abs() ** self.gains.focal
            matches = weights.sum().clamp(min=len(targets[f"background_{stride}"]))
        true_classes = one_hot(targets["class_ids"], self.coder.class_count).float()
        return {
            "box": self.gains.box * (weights * (1 - generalised)).sum() / matches,
            "objectness": self.gains.objectness
            * cross_entropy(objectness, quality, counted, reduction="sum")
            / matches,
            "classes": self.gains.classes
            * cross_entropy(logits, true_classes, weights[:, None], reduction="sum")
            / matches,
        }


class YoloHead(Head):
    criterion = YoloCriterion

    def prior(self, quantity: str, stride: int) -> float:
        if quantity == "objectness":
            return logit(min(8 / (640 / stride) ** 2, 0.02))  # eight objects in a 640 px image
        return logit(min(1 / self.coder.class_count, 0.99)) if quantity == "classes" else 0.0


HEAD = YoloHead

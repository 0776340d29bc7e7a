"""What the heads' losses share: slots matched to objects, ignore regions, and box overlap."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from detector.coding.coder import Cells, Coder
from detector.datasets.dataset import EVERY_CLASS
from detector.models.arrays import TorchOps
from detector.models.heads.head import Labels, Maps


class Objects(NamedTuple):
    """Every object of a batch, without its ignore regions."""

    images: np.ndarray
    boxes: np.ndarray
    class_ids: np.ndarray


def objects_of(batch: Sequence[Labels]) -> Objects:
    images = np.repeat(np.arange(len(batch)), [len(labels.boxes) for labels in batch])
    boxes, class_ids, ignored = map(np.concatenate, zip(*batch, strict=True))
    return Objects(images[~ignored], boxes[~ignored], class_ids[~ignored])


def background_mask(batch: Sequence[Labels], grid: tuple[int, int], stride: int, planes: int = 1) -> np.ndarray:
    """(batch, rows, columns, planes): False where an ignore region lies. Give a plane to each class, or one to all."""
    mask = np.ones((len(batch), *grid, planes), bool)
    for image, labels in enumerate(batch):
        for box, class_id in zip(labels.boxes[labels.ignored], labels.class_ids[labels.ignored], strict=True):
            (left, top), (right, bottom) = (
                (box[:2] // stride).astype(int),
                np.ceil(box[2:] / stride).astype(int),
            )
            plane = slice(None) if planes == 1 or class_id == EVERY_CLASS else class_id
            mask[image, top:bottom, left:right, plane] = False
    return mask


def by_slot(values: Tensor, depth: int) -> Tensor:
    """A map as (batch, rows, columns, slots, depth)."""
    return values.permute(0, 2, 3, 1).unflatten(3, (-1, depth))


def read_slots(coder: Coder, maps: Maps, stride: int, places: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
    """The decoded boxes and the raw values at (N, 4) places: image, row, column, slot."""
    ops, index = TorchOps(places.device), tuple(places.T)
    raw = {each.name: by_slot(maps[each.map_name(stride)], each.depth)[index] for each in coder.quantities}
    values = {each.name: each.activate(ops, raw[each.name]) for each in coder.quantities}
    return coder.boxes(ops, values, Cells(stride, places[:, [2, 1]].float(), places[:, 3])), raw


def paired_overlaps(found: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of each pair. A box that is inside out counts as empty."""
    corners = torch.minimum(found, true), torch.maximum(found, true)
    shared = _area(corners[0][:, 2:] - corners[1][:, :2])
    hull = _area(corners[1][:, 2:] - corners[0][:, :2])
    union = _area(found[:, 2:] - found[:, :2]) + _area(true[:, 2:] - true[:, :2]) - shared
    iou = shared / union
    return iou, iou - (hull - union) / hull


def _area(sizes: Tensor) -> Tensor:
    sizes = sizes.clamp(min=0)
    return sizes[:, 0] * sizes[:, 1]

"""What the criteria share: all of a network's slots in one row, ignore regions, and box overlap."""

from typing import NamedTuple

import torch
from torch import Tensor

from detector.coding.coder import Cells, Coder
from detector.datasets.dataset import EVERY_CLASS
from detector.models.arrays import TorchOps
from detector.models.criteria.criterion import Labels, Maps


class Grid(NamedTuple):
    """One stride's slots, which run by row, column and slot from the index `first`."""

    stride: int
    rows: int
    columns: int
    first: int

    def locate(self, cells: Tensor) -> tuple[Tensor, Tensor]:
        """For (..., 2) columns and rows: the nearest cell's number in reading order, and whether it is that cell."""
        column, row = cells.long().unbind(-1)
        nearest_column, nearest_row = column.clamp(0, self.columns - 1), row.clamp(0, self.rows - 1)
        return nearest_row * self.columns + nearest_column, (column == nearest_column) & (row == nearest_row)


class Slots(NamedTuple):
    boxes: Tensor  # (batch, slots, 4), decoded
    raw: dict[str, Tensor]  # (batch, slots, depth), by quantity
    grids: list[Grid]


def read_slots(coder: Coder, ops: TorchOps, maps: Maps) -> Slots:
    boxes, levels, grids = list[Tensor](), [], list[Grid]()
    slots = torch.arange(coder.slots, device=ops.device)
    for stride in coder.strides:
        batch, _, rows, columns = maps[coder.quantities[0].map_name(stride)].shape
        raw = {
            each.name: maps[each.map_name(stride)].permute(0, 2, 3, 1).reshape(batch, -1, coder.slots, each.depth)
            for each in coder.quantities
        }
        values = {each.name: each.activate(ops, raw[each.name]) for each in coder.quantities}
        grids.append(Grid(stride, rows, columns, first=sum(each.shape[1] for each in boxes)))
        boxes.append(coder.boxes(ops, values, Cells(stride, ops.grid(rows, columns)[:, None], slots)).flatten(1, 2))
        levels.append(raw)
    joined = {name: torch.cat([level[name].flatten(1, 2) for level in levels], 1) for name in levels[0]}
    return Slots(torch.cat(boxes, 1), joined, grids)


def take(values: Tensor, indices: Tensor) -> Tensor:
    """(batch, ..., depth): each image's (slots, depth) values at its indices. Unlike indexing's, the backward pass
    adds in a fixed order on a CPU, which resuming bit for bit relies on."""
    rows = indices.flatten(1)[..., None].expand(-1, -1, values.shape[2])
    return values.gather(1, rows).unflatten(1, indices.shape[1:])


def outside_ignored(labels: Labels, grid: Grid, planes: int = 1) -> Tensor:
    """(batch, cells, planes): False where an ignore region lies. Give a plane to each class, or one to all."""
    class_ids = labels.class_ids[..., None]
    on_plane = (class_ids == torch.arange(planes, device=class_ids.device)) | (class_ids == EVERY_CLASS) | (planes == 1)
    if labels.are_partial:
        on_plane &= class_ids < labels.unlabelled.shape[1]
    return _regions_over(labels, grid, on_plane) == 0


def labelled_classes(labels: Labels, grids: list[Grid]) -> Tensor:
    """(batch, cells, classes), for partial labels: False where a class's objects have no boxes, and may be anywhere."""
    sets, classes = labels.unlabelled.shape
    of_set = labels.class_ids[..., None] == torch.arange(classes, classes + sets, device=labels.class_ids.device)
    return torch.cat([_regions_over(labels, grid, of_set) for grid in grids], 1) @ labels.unlabelled.float() == 0


def _regions_over(labels: Labels, grid: Grid, on_plane: Tensor) -> Tensor:
    """(batch, cells, planes): how many ignore regions touch each cell. `on_plane` is (batch, N, planes)."""
    cells = labels.boxes / grid.stride
    starts, stops = cells[..., :2].floor(), cells[..., 2:].ceil()
    steps = torch.arange(max(grid.rows, grid.columns), device=cells.device)
    across, down = ((steps >= starts[..., None]) & (steps < stops[..., None])).float().unbind(2)
    on_plane = (on_plane & labels.ignored[..., None]).float()
    regions = down[..., : grid.rows].mT @ (across[..., : grid.columns, None] * on_plane[:, :, None]).flatten(2)
    return regions.reshape(len(cells), -1, on_plane.shape[2])


def paired_overlaps(found: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of each pair. A box that is inside out counts as empty."""
    least, most = torch.minimum(found, true), torch.maximum(found, true)
    shared, hull = _area(least[..., 2:] - most[..., :2]), _area(most[..., 2:] - least[..., :2])
    union = _area(found[..., 2:] - found[..., :2]) + _area(true[..., 2:] - true[..., :2]) - shared
    iou = shared / union
    return iou, iou - (hull - union) / hull


def _area(sizes: Tensor) -> Tensor:
    width, height = sizes.clamp(min=0).unbind(-1)
    return width * height

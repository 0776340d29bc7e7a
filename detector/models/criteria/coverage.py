"""DetectNet_v2's ground truth: an ellipse of coverage for each object, painted on its class's plane."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from detector.core.card import Fraction, Positive
from detector.models.criteria.criterion import Labels
from detector.models.criteria.slots import Grid

SAMPLES = 4  # points along each side of a cell


@dataclass(frozen=True)
class Ellipse:
    radius: Positive = 0.4  # of the box's half size
    min_radius: Positive = 1.0  # in cells
    dead_zone: Fraction = 0.67  # how far towards the box's edge it clears the objects behind it
    keep_shape: bool = True  # lift both radii by one factor, as TAO does, though a thin box then spills far out


class Coverage(NamedTuple):
    shares: Tensor  # (batch, cells × classes): how much of each cell its owner's ellipse covers
    owners: Tensor  # the same shape: the index of that object, where the share is above zero
    radii: Tensor  # (batch, N, 2) in cells


def rasterise(labels: Labels, grid: Grid, class_count: int, ellipse: Ellipse) -> Coverage:
    """Lower objects are nearer, so each clears the cells that it covers as much of as those behind it do."""
    boxes, class_ids, count = labels.boxes / grid.stride, labels.object_classes, labels.boxes.shape[1]
    centres, halves = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]) / 2
    radii = (ellipse.radius * halves).clamp(min=0.1)
    radii = radii * (ellipse.min_radius / (radii.amin(-1, keepdim=True) if ellipse.keep_shape else radii)).clamp(min=1)
    covered = cleared = _points_inside(centres, radii, grid) * labels.is_object[..., None]
    if ellipse.dead_zone:
        zones = torch.maximum(radii, radii.lerp(halves, ellipse.dead_zone))
        cleared = _points_inside(centres, zones, grid) * labels.is_object[..., None]

    # In order of class and then of nearness, a cell goes to the last object of its class that none before clears.
    by_nearness = (-boxes[..., 3]).argsort(dim=1, stable=True)
    order = by_nearness.gather(1, class_ids.gather(1, by_nearness).argsort(dim=1, stable=True))
    images, planes = torch.arange(len(order), device=order.device)[:, None], class_ids.gather(1, order)[..., None]
    covered, cleared, apart = covered[images, order], cleared[images, order], (planes * (SAMPLES**2 + 1)).int()
    nearer = (cleared + apart).cummax(dim=1).values.roll(1, 1) - apart
    nearer[:, 0] = 0
    claims = (covered > nearer.clamp(min=0)) * torch.arange(1, count + 1, device=order.device, dtype=torch.int32)[
        :, None
    ]
    winners = claims.new_zeros(len(order), class_count, claims.shape[2])
    winners = winners.scatter_reduce(1, planes.expand_as(claims), claims, "amax").long()
    ranks = (winners - 1).clamp(min=0)
    shares = covered.gather(1, ranks) * (winners > 0) / SAMPLES**2
    return Coverage(shares.mT.flatten(1), order.gather(1, ranks.mT.flatten(1)), radii)


def _points_inside(centres: Tensor, radii: Tensor, grid: Grid) -> Tensor:
    """(batch, N, cells). Along each line of sample points, an ellipse holds one run of them."""
    (x, y), (across, down) = (SAMPLES * centres[..., None] - 0.5).unbind(2), (SAMPLES * radii[..., None]).unbind(2)
    lines = torch.arange(SAMPLES * grid.rows, device=x.device)
    reach = across * (1 - ((lines - y) / down).square()).clamp(min=0).sqrt()
    starts, stops = ((x - reach).floor() + 1).short()[..., None], (x + reach).ceil().short()[..., None]
    edges = SAMPLES * torch.arange(grid.columns, device=x.device, dtype=torch.int16)
    runs = (torch.minimum(stops, edges + SAMPLES) - torch.maximum(starts, edges)).clamp_(min=0)
    return runs.unflatten(2, (grid.rows, SAMPLES)).sum(3, dtype=torch.int16).flatten(2)

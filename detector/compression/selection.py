"""Choosing the channels to remove: each time, those that do the least damage for what they save."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from detector.compression.costs import Cost, Shape, layer_cost
from detector.compression.groups import Group
from detector.compression.sensitivity import Sensitivity

MULTIPLE = 8  # int8 kernels read and write channels in tiles of 8 or 16


@dataclass(frozen=True)
class Cut:
    group: Group
    channels: Tensor
    damage: float
    shapes: dict[str, Shape]  # of the convolutions that it changes, afterwards
    saving: np.ndarray  # milliseconds and megabytes


class Selection:
    def __init__(
        self, groups: Sequence[Group], shapes: dict[str, Shape], sensitivities: dict[str, Sensitivity]
    ) -> None:
        self.kept = {group: torch.arange(group.size) for group in groups}
        self.sensitivities = sensitivities
        self._shapes = dict(shapes)
        self._cuts = {group: self._possible_cuts(group) for group in groups}

    def save(self, wanted: Cost) -> None:
        """Cut until this much more is saved, or until nothing more can go."""
        saved = np.zeros(2)
        while (lacking := np.maximum(np.subtract(wanted, saved), 0)).any():
            # Each budget counts by the share of its saving that is still lacking.
            prices = lacking / np.maximum(wanted, 1e-9) ** 2
            useful = [cut for cuts in self._cuts.values() for cut in cuts if prices @ cut.saving > 0]
            if not useful:
                return
            best = min(useful, key=lambda cut: cut.damage / (prices @ cut.saving))
            self._apply(best)
            saved += best.saving

    def _apply(self, cut: Cut) -> None:
        kept = self.kept[cut.group]
        self.kept[cut.group] = kept[~torch.isin(kept, cut.channels)]
        self._shapes |= cut.shapes
        for name, places in cut.group.readers.items():
            self.sensitivities[name].remove(places[cut.channels].flatten())
        for group in self.kept:
            if not cut.shapes.keys().isdisjoint([*group.writers, *group.readers]):
                self._cuts[group] = self._possible_cuts(group)

    def _possible_cuts(self, group: Group) -> list[Cut]:
        """Down to the next multiple, and to the one after it, since on some processors only that saves time."""
        kept, readers = self.kept[group], [(self.sensitivities[name], each) for name, each in group.readers.items()]
        damages = torch.cat([layer.damage_of_each(places[kept]) for layer, places in readers], 1).sum(1)
        least_first, first, cuts = kept[damages.argsort()], len(kept) % MULTIPLE or MULTIPLE, []
        for count in (first, first + MULTIPLE):
            if len(kept) - count >= fewest_channels(group, self._shapes):
                channels, shapes = least_first[:count], narrowed(self._shapes, group, count)
                damage = sum(layer.damage(places[channels].flatten()) for layer, places in readers)
                saving = total_cost(self._shapes[name] for name in shapes) - total_cost(shapes.values())
                cuts.append(Cut(group, channels, damage, shapes, saving))
        return cuts


def fewest_channels(group: Group, shapes: dict[str, Shape]) -> int:
    """The first convolution keeps more, since no later layer can find again what it leaves out of the image."""
    return min(group.size, 2 * MULTIPLE if next(iter(shapes)) in group.writers else MULTIPLE)


def narrowed(shapes: dict[str, Shape], group: Group, count: int) -> dict[str, Shape]:
    """The group's convolutions, when it has lost this many channels."""
    inputs, outputs = (
        Counter({name: count * each.shape[1] for name, each in side.items()}) for side in (group.readers, group.writers)
    )
    return {name: shapes[name].without(inputs[name], outputs[name]) for name in inputs | outputs if name in shapes}


def total_cost(shapes: Iterable[Shape]) -> np.ndarray:
    return np.sum([layer_cost(shape) for shape in shapes], axis=0)

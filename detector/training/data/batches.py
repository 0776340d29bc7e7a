"""Training batches. Each follows from the seed and its place in the run alone, so a resumed run sees the same."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from detector.core.card import Size
from detector.models.criteria.criterion import Labels
from detector.training.data.augmentation import ImageLabels, augment, with_mosaic_closed
from detector.training.data.cache import ImageCache
from detector.training.data.transform import Transform, transform_all
from detector.training.recipe import Schedule
from detector.training.settings import Augmentation

SHORTEST_ROUND_LENGTH = 64


class Place(NamedTuple):
    epoch: int
    batch: int


class Batch(NamedTuple):
    pixels: Tensor  # (batch, height, width, 3) uint8 RGB
    labels: Labels


@dataclass(frozen=True)
class Batches(Dataset[Batch]):
    images: ImageCache
    canvas: Size
    augmentation: Augmentation
    schedule: Schedule
    seed: int
    tiled: bool
    transform: Transform | None = None
    rank: int = 0
    round_lengths: bool = False  # pad labels to a power of two, so that a few CUDA graphs serve every batch

    def __len__(self) -> int:
        return self.schedule.epoch_length

    def __getitem__(self, place: Place) -> Batch:
        pixels, labels = self.draw(place)
        longest = max(SHORTEST_ROUND_LENGTH, *(len(each.boxes) for each in labels))
        length = 1 << (longest - 1).bit_length() if self.round_lengths else None
        return Batch(torch.from_numpy(pixels), Labels.padded(labels, length, self.images.unlabelled))

    def draw(self, place: Place) -> tuple[np.ndarray, list[ImageLabels]]:
        schedule, settings = self.schedule, self.augmentation
        if schedule.progress(*place) >= 1 - settings.close_mosaic:
            settings = with_mosaic_closed(settings)
        first = (place.batch * schedule.processes + self.rank) * schedule.batch_size
        # The order wraps round, so every batch is full, however small the dataset.
        indices = _shuffled(len(self.images), self.seed, place.epoch).take(
            range(first, first + schedule.batch_size), mode="wrap"
        )
        random = np.random.default_rng([self.seed, place.epoch, first, 1])
        drawn = [augment(self.images, index, self.canvas, settings, random, self.tiled) for index in indices.tolist()]
        if self.transform:
            drawn = transform_all(self.transform, drawn, seed=int(random.integers(2**32)))
        return np.stack([pixels for pixels, _ in drawn]), [labels for _, labels in drawn]


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)

"""Training batches. Each follows from the seed and its place in the run alone, so a resumed run sees the same."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from detector.core.card import Size
from detector.models.heads.head import Criterion, Labels, Targets
from detector.training.augmentation import augment, calmed
from detector.training.cache import ImageCache
from detector.training.recipe import Schedule
from detector.training.settings import Augmentation


class Place(NamedTuple):
    epoch: int
    batch: int


@dataclass(frozen=True)
class Batches(Dataset[tuple[Tensor, Targets]]):
    images: ImageCache
    criterion: Criterion
    canvas: Size
    settings: Augmentation
    schedule: Schedule
    seed: int
    tiled: bool
    rank: int = 0

    def __getitem__(self, place: Place) -> tuple[Tensor, Targets]:
        pixels, labels = self.draw(place)
        targets = self.criterion.assign(labels, self.canvas)
        return torch.from_numpy(pixels), {name: torch.from_numpy(values) for name, values in targets.items()}

    def draw(self, place: Place) -> tuple[np.ndarray, list[Labels]]:
        schedule = self.schedule
        is_calm = schedule.progress(*place) >= 1 - self.settings.calm
        settings = calmed(self.settings) if is_calm else self.settings
        first = (place.batch * schedule.processes + self.rank) * schedule.batch_size
        # The order wraps round, so every batch is full, however small the dataset.
        indices = _shuffled(len(self.images), self.seed, place.epoch).take(
            range(first, first + schedule.batch_size), mode="wrap"
        )
        random = np.random.default_rng([self.seed, place.epoch, first, 1])
        drawn = [augment(self.images, index, self.canvas, settings, random, self.tiled) for index in indices.tolist()]
        return np.stack([pixels for pixels, _ in drawn]), [labels for _, labels in drawn]


@dataclass
class Cursor:
    """The next batch to train on. As a sampler it gives what is left of that epoch."""

    epoch_length: int
    place: Place = Place(0, 0)  # noqa: RUF009

    def __len__(self) -> int:
        return self.epoch_length

    def __iter__(self) -> Iterator[Place]:
        return iter([Place(self.place.epoch, batch) for batch in range(self.place.batch, self.epoch_length)])


def loader(batches: Batches, cursor: Cursor, workers: int, pin_memory: bool) -> DataLoader:
    return DataLoader(
        batches,
        batch_size=None,
        sampler=cursor,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=pin_memory,
        worker_init_fn=_single_threaded,
    )


def _single_threaded(_: int) -> None:
    cv2.setNumThreads(0)


@lru_cache(maxsize=1)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)

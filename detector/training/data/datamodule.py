"""The Lightning DataModule: augmented batches to train on, and whole images to validate on."""

import math
import os
import signal
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import pytorch_lightning as pl
import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler

from detector.datasets.dataset import Sample
from detector.runtime.predictor import Frame
from detector.training import machine
from detector.training.data.batches import Batches, Place
from detector.training.data.cache import ImageCache
from detector.training.recipe import Schedule

VALIDATION_BATCH = 64  # the predictor cuts these into batches that suit its device


class ValidationImage(NamedTuple):
    number: int
    sample: Sample
    source: Frame | Path  # the predictor decodes what the cache had no room for


class DetectorDataModule(pl.LightningDataModule):
    """A dataset as `detector.train` feeds it to a `DetectorModule`. Get the pair from `detector.lightning`.

    A training batch is `(pixels, labels)`: uint8 RGB of shape (batch, height, width, 3), and padded `Labels`.
    The batches are shared out among the Trainer's processes, and mosaics stop near the Trainer's last epoch.
    """

    def __init__(self, batches: Batches, validation: ImageCache, workers: int | None = None) -> None:
        super().__init__()
        self.batches = batches
        self.validation = validation
        self.workers = workers
        self.place = Place(0, 0)  # of the next batch to train on

    @property
    def schedule(self) -> Schedule:
        """The planned `epochs`, `epoch_length` and `batch_size`."""
        return self.batches.schedule

    def setup(self, stage: str) -> None:
        if stage == "fit" and (trainer := self.trainer):
            self.place = Place(trainer.current_epoch, 0)  # a checkpoint's place is loaded after this
            self.batches = replace(
                self.batches,
                schedule=_followed(self.schedule, trainer),
                rank=trainer.global_rank,
                round_lengths=trainer.strategy.root_device.type == "cuda",
            )

    def train_dataloader(self) -> DataLoader:
        device, processes = "cpu", 1
        if self.trainer:
            device, processes = self.trainer.strategy.root_device.type, self.trainer.num_devices
        workers = machine.loader_workers(device, processes) if self.workers is None else self.workers
        return DataLoader(
            self.batches,
            batch_size=None,
            sampler=_RestOfEpoch(self),
            num_workers=workers,
            persistent_workers=workers > 0,
            pin_memory=device == "cuda",
            worker_init_fn=_start_worker,
            generator=torch.Generator(),  # or the loader would draw on the caller's
        )

    def val_dataloader(self) -> DataLoader:
        processes, rank = (self.trainer.world_size, self.trainer.global_rank) if self.trainer else (1, 0)
        images = _ValidationImages(self.validation)
        sampler: DistributedSampler = DistributedSampler(images, processes, rank, shuffle=False)
        return DataLoader(images, VALIDATION_BATCH, sampler=sampler, collate_fn=list, generator=torch.Generator())

    def validation_images(self) -> list[ValidationImage]:
        """All of them, where `val_dataloader` gives one process's share."""
        return [_ValidationImages(self.validation)[index] for index in range(len(self.validation))]

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Also keeps the place, which the sampler cannot do: workers make it run ahead of training."""
        if not (self.trainer and self.trainer.training):
            return batch  # the predictor moves validation images itself
        epoch, done = self.place.epoch, self.place.batch + 1
        self.place = Place(epoch, done) if done < self.trainer.num_training_batches else Place(epoch + 1, 0)
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def state_dict(self) -> dict[str, Any]:
        return {"place": list(self.place)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.place = Place(*state_dict["place"])


class _RestOfEpoch(DistributedSampler):
    """`Batches` gives each process its own images. As a DistributedSampler, this is left alone by Lightning."""

    def __init__(self, data: DetectorDataModule) -> None:
        super().__init__(data.batches, num_replicas=1, rank=0, shuffle=False)
        self._data = data

    def __iter__(self) -> Iterator[Place]:
        epoch, first = self._data.place
        return iter([Place(epoch, batch) for batch in range(first, len(self))])

    def set_epoch(self, epoch: int) -> None:
        self._data.place = max(self._data.place, Place(epoch, 0))  # a callback may have cut the last epoch short


@dataclass(frozen=True)
class _ValidationImages(Dataset[ValidationImage]):
    images: ImageCache

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, index: int) -> ValidationImage:
        sample = self.images.samples[index]
        source = Frame(self.images[index], (sample.height, sample.width)) if self.images.holds(index) else sample.path
        return ValidationImage(index, sample, source)


def _followed(planned: Schedule, trainer: pl.Trainer) -> Schedule:
    """A user's own Trainer may have other processes and another length than were planned."""
    length = math.ceil(planned.epoch_length * planned.processes / trainer.world_size)
    limits = trainer.max_epochs or 0, math.ceil(trainer.max_steps * trainer.accumulate_grad_batches / length)
    epochs = min((limit for limit in limits if limit > 0), default=planned.epochs)
    return replace(planned, epochs=epochs, epoch_length=length, processes=trainer.world_size)


def _start_worker(_: int) -> None:
    cv2.setNumThreads(0)
    # Ctrl-C, or SIGTERM to the whole process group, must not end a worker before the run has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if hasattr(os, "setpgid"):
        os.setpgid(0, 0)

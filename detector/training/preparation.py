"""From settings and a dataset to a network that is ready to train, and the job that trains it."""

import pytorch_lightning as pl

from detector.core.card import ModelCard
from detector.datasets.dataset import Dataset
from detector.models.checkpoint import Description
from detector.models.network import Network
from detector.training import machine, recipe
from detector.training.batches import Batches
from detector.training.cache import ImageCache
from detector.training.freezing import freeze
from detector.training.module import Job
from detector.training.settings import TrainSettings

GIBIBYTE = 1 << 30


def prepare_job(
    settings: TrainSettings,
    dataset: Dataset,
    network: Network,
    card: ModelCard,
    description: Description,
    trainer: pl.Trainer,
) -> Job:
    train, val = dataset.splits["train"], dataset.splits["val"]
    device = trainer.strategy.root_device.type
    schedule = recipe.plan_schedule(settings, card, train, val, device, trainer.world_size)

    budget = int(settings.cache_gb * GIBIBYTE / trainer.num_devices)
    images = ImageCache(train, [recipe.input_size(sample, card) for sample in train], budget)
    left = 0 if card.tile_scale else budget - images.bytes  # tiles are cut from the files themselves
    validation = ImageCache(val, [recipe.input_size(sample, card) for sample in val], left, exact=True)
    images.fill()
    validation.fill()
    machine.release_freed_memory()

    freeze(network, settings.freeze or 0)
    weights = recipe.class_weights(train, card.class_names, settings.class_weights, settings.balance)
    criterion = network.head.criterion(network.coder, weights, settings.head.loss)
    tiled = card.tile_scale is not None
    batches = Batches(
        images,
        criterion,
        card.image_size,
        recipe.fit_augmentation(settings.augment, schedule.epochs),
        schedule,
        settings.seed,
        tiled,
        trainer.global_rank,
    )
    workers = machine.loader_workers(device, trainer.num_devices) if settings.workers is None else settings.workers
    return Job(card, description, batches, validation, settings.optimizer, workers)

"""From settings and a dataset to a module that is ready to train, and its data."""

from dataclasses import replace
from typing import Any, NamedTuple

import torch

from detector.core.card import FORMAT_VERSION, ModelCard
from detector.core.errors import InputError
from detector.datasets.classes import match_classes
from detector.datasets.dataset import Sample
from detector.datasets.validation.separation import TrainingData
from detector.evaluation.metrics import has_objects
from detector.models.checkpoint import Checkpoint, read_checkpoint
from detector.models.thread_limit import torch_threads
from detector.models.transfer import single_head
from detector.training import recipe
from detector.training.added_classes import freeze_all_but_branch
from detector.training.data.batches import Batches
from detector.training.data.cache import ImageCache
from detector.training.data.datamodule import DetectorDataModule
from detector.training.folder import LAST
from detector.training.freezing import freeze
from detector.training.model_setup import fitted_to_start, new_model
from detector.training.module import DetectorModule
from detector.training.process import release_freed_memory
from detector.training.resuming import require_resumable
from detector.training.settings import TrainSettings
from detector.training.teacher import Teacher, with_extra_images
from detector.training.trainer import Devices, find_devices

GIBIBYTE = 1 << 30


class Prepared(NamedTuple):
    module: DetectorModule
    data: DetectorDataModule
    settings: TrainSettings  # with the values that were fitted to the starting weights
    resumes: bool


def lightning_parts(
    settings: TrainSettings,
    data: TrainingData,
    source: Checkpoint | None,
    data_keys: dict[str, Any],
    teacher: Teacher | None = None,
    **card_fields: Any,
) -> tuple[DetectorModule, DetectorDataModule]:
    """For a Trainer of the user's own."""
    # The precision is for that Trainer to choose. Asking the GPU would start CUDA, after which it could not fork.
    settings = replace(settings, trainer=settings.trainer | {"precision": "32-true"})
    with torch.random.fork_rng(devices=[]):
        data = with_extra_images(data, teacher, settings)
        prepared = prepare(settings, find_devices(settings), data, source, data_keys, teacher, **card_fields)
    return prepared.module, prepared.data


@torch_threads(1)  # its many small operators gain little from threads, and crawl on them beside another run
def prepare(
    settings: TrainSettings,
    devices: Devices,
    data: TrainingData,
    source: Checkpoint | None,
    data_keys: dict[str, Any],
    teacher: Teacher | None = None,
    **card_fields: Any,
) -> Prepared:
    """`source` gives the first weights; a resumed run has its own."""
    if settings.cuda_graph and (devices.type, devices.processes) != ("cuda", 1):
        raise InputError("cuda_graph=true needs one CUDA GPU.")
    dataset = data.dataset
    for split in ("train", "val"):
        if not has_objects(dataset.splits[split]):
            raise InputError(f"The {split} split of {dataset.root} has no labelled objects.")
    train, val = dataset.splits["train"], dataset.splits["val"]

    last = settings.resume / LAST if settings.resume and (settings.resume / LAST).exists() else None
    if last:
        saved = read_checkpoint(last)
        network, card, description = saved.network(), replace(saved.card, version=FORMAT_VERSION), saved.description
        if (single_head(saved, -1).card if settings.keep_classes else card).class_names != dataset.class_names:
            raise InputError(f"{last} was trained on other classes than {dataset.root} has now. Use weights= instead.")
    else:
        network, card, description, trained = new_model(settings, dataset, source, data_keys, **card_fields)
        settings = fitted_to_start(settings, network.architecture, trained)
    card, description = replace(card, seen=data.seen, held_out=None), replace(description, lineage=data.lineage)
    schedule = recipe.plan_schedule(settings, card, train, val, devices.type, devices.processes)
    if last:
        require_resumable(last, schedule.epochs)

    if settings.keep_classes:  # the branch trains in the dataset's classes, and the whole model is validated
        freeze_all_but_branch(network)
        coder, val = network.newest_branch.head.coder, match_classes(dataset, card.class_names).splits["val"]
    else:
        freeze(network, settings.freeze or 0)
        coder = network.coder
    weights = recipe.class_weights(train, dataset.class_names, settings.class_weights, settings.balance)
    criterion = network.head.criterion(coder, weights, settings.head.loss)
    module = DetectorModule(
        network,
        criterion,
        card,
        description,
        settings.optimizer,
        settings.cuda_graph,
        teacher=teacher and teacher.unopened(),
        trains_branch=settings.keep_classes,
    )

    images, validation = _cached(train, val, card, int(settings.cache_gb * GIBIBYTE / devices.per_machine))
    augmentation, tiled = recipe.fit_augmentation(settings.augment, schedule.epochs), card.tile_scale is not None
    batches = Batches(images, card.image_size, augmentation, schedule, settings.seed, tiled, settings.transform)
    return Prepared(module, DetectorDataModule(batches, validation, settings.workers), settings, last is not None)


def _cached(train: list[Sample], val: list[Sample], card: ModelCard, budget: int) -> tuple[ImageCache, ImageCache]:
    images = ImageCache(train, [recipe.input_size(each, card) for each in train], budget, card.pixel_range)
    left = 0 if card.tile_scale else budget - images.bytes  # tiles are cut from the files themselves
    validation = ImageCache(val, [recipe.input_size(each, card) for each in val], left, card.pixel_range, exact=True)
    images.fill()
    validation.fill()
    release_freed_memory()
    return images, validation

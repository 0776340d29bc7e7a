"""The network and card that a new run starts from, and the learning rates that suit that start."""

from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from detector.coding import build_coder
from detector.core.card import Merging, ModelCard, PixelRange, Size, as_size, round_up
from detector.core.checking import plain
from detector.core.console import say, warn
from detector.core.errors import InputError, require_choice
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.pixel_range import fit_pixel_range
from detector.evaluation.metrics import with_room_for
from detector.models.architecture import Architecture
from detector.models.arrays import as_input
from detector.models.checkpoint import Checkpoint, Description
from detector.models.importers.batch_norm import measure_statistics, unmeasured
from detector.models.network import Network
from detector.models.score_scaling import with_scaling
from detector.models.transfer import nearest_head, single_head, transfer_weights
from detector.quantization.calibration import calibrate, canvases, evenly
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.training import recipe
from detector.training.added_classes import add_branch
from detector.training.input_size import fit_image_size, size_advice
from detector.training.settings import Freeze, TrainSettings

STATISTICS_IMAGES = 16


class Origin(Enum):
    """Where a part's first weights come from. The further they have to go, the higher their learning rate."""

    DETECTOR = 1.0
    CLASSIFIER = 1.5
    BRANCH = 2.0  # a detector's too, but with fewer layers that may change
    RANDOM = 7.0


def new_model(
    settings: TrainSettings,
    dataset: Dataset,
    source: Checkpoint | None,
    data_keys: dict[str, Any],
    **card_fields: Any,
) -> tuple[Network, ModelCard, Description, dict[str, Origin]]:
    """The untrained model of a new run, and the origin of each part that has been trained before."""
    kept = source if settings.keep_classes else None
    if source and not settings.qat:
        source = single_head(source, 0) if kept else nearest_head(source, dataset.class_names)
    for name in settings.thresholds:
        require_choice("class", name, [*(kept.card.class_names if kept else ()), *dataset.class_names])
    card = replace(_card(settings, dataset), **card_fields)
    card = replace(
        card, pixel_range=_pixel_range(settings, dataset, source), merging=_merging(settings, dataset, source)
    )
    architecture = _architecture(settings, source)
    if source and kept:
        _require_same_layers(source, architecture, card)
    takes_imagenet = "pretrained" in architecture.backbone.keywords("backbone") and not _brings(source, architecture)
    pretrained = Path(settings.pretrained) if isinstance(settings.pretrained, str) else settings.pretrained
    if isinstance(pretrained, Path) and not takes_imagenet:
        raise InputError(
            f"pretrained={pretrained} would go unused: it is for a timm backbone that weights= does not bring. "
            "To start from a detector's file, use weights=."
        )
    torch.default_generator.manual_seed(settings.seed)
    network = Network(architecture, card, takes_imagenet and pretrained)
    network.require_fit(card.image_size)

    trained = {"backbone": Origin.CLASSIFIER} if takes_imagenet and pretrained else {}
    paths = [sample.path for sample in dataset.splits["train"]]
    if source:
        transfer = transfer_weights(_with_statistics(with_scaling(source, {}), paths, card), network, card)
        if not kept:
            say(transfer.report)
        trained |= dict.fromkeys(transfer.whole_parts, Origin.BRANCH if kept else Origin.DETECTOR)
    if not trained:
        say("Starting from random weights.")
    if kept:
        network, card = add_branch(kept, network, card, settings.freeze)

    ranges = None
    if settings.qat:
        if not source or source.card.class_names != card.class_names or source.description.architecture != architecture:
            raise InputError(
                "qat=true fine-tunes a trained model: give weights=best.ckpt, with its own classes and layers."
            )
        ranges = calibrate(network, card, paths).ranges
    return network, card, Description(network.architecture, data_keys, ranges), trained


def fitted_to_start(settings: TrainSettings, architecture: Architecture, trained: dict[str, Origin]) -> TrainSettings:
    """What was trained before is frozen early on and moves slowly. What is new moves fast."""
    given = settings.optimizer
    backbone, neck, tower = (trained.get(part, Origin.RANDOM).value for part in ("backbone", "neck", "tower"))
    optimizer = replace(
        given,
        backbone_factor=given.backbone_factor or backbone,
        neck_factor=given.neck_factor or neck,
        tower_factor=given.tower_factor or tower,
    )
    if settings.keep_classes:
        settings = replace(settings, freeze=cast(Freeze, architecture.shared_strides[-1]))
    elif settings.freeze is None:
        settings = replace(settings, freeze=4 if "backbone" in trained and not settings.qat else 0)
    return replace(settings, optimizer=optimizer)


def _architecture(settings: TrainSettings, source: Checkpoint | None) -> Architecture:
    """A part that is the source's stays as pruning left it."""
    asked = Architecture.of({"backbone": settings.backbone, "neck": settings.neck, "head": plain(settings.head)})
    theirs = source.description.architecture if source else asked
    is_same = Architecture(theirs.backbone, theirs.neck, theirs.head).completed() == asked.completed()
    return theirs if is_same else asked.pruned_like(theirs)


def _require_same_layers(source: Checkpoint, architecture: Architecture, card: ModelCard) -> None:
    if (architecture, plain(card.constants), card.resize) != (
        source.description.architecture,
        plain(source.card.constants),
        source.card.resize,
    ):
        raise InputError(
            f"keep_classes=true keeps the layers of {source.path}, so the backbone, neck and head cannot be changed."
        )


def _with_statistics(source: Checkpoint, paths: list[Path], card: ModelCard) -> Checkpoint:
    """A file whose BatchNorm was folded away gets it back, from these images."""
    network = source.network()
    if not unmeasured(network):
        return source
    images = as_input(np.stack(list(canvases(evenly(paths, STATISTICS_IMAGES), card))))
    measure_statistics(network, images, unmeasured(network))
    return replace(source, weights=network.state_dict())


def _brings(source: Checkpoint | None, architecture: Architecture) -> bool:
    """Whether the source has this backbone, even if with another last stride."""
    theirs, ours = source and source.description.architecture.backbone, architecture.backbone
    return bool(theirs and (theirs.name, theirs.options.get("name")) == (ours.name, ours.options.get("name")))


def _card(settings: TrainSettings, dataset: Dataset) -> ModelCard:
    head, train = settings.head, dataset.splits["train"]
    for name in settings.class_weights:
        require_choice("class", name, dataset.class_names)
    size = _image_size(settings, train)
    tile_scale = (settings.tile_scale or recipe.fit_tile_scale(train, size)) if settings.tile else None
    if tile_scale:
        say(f"Tiles are {size[1] / tile_scale:.0f}×{size[0] / tile_scale:.0f} px (tile_scale={tile_scale}).")
    card = ModelCard(
        dataset.class_names,
        size,
        head.resize,
        head.name,
        head.coder,
        head.merging,
        settings.thresholds,
        tile_scale,
    )

    if advice := size_advice(train, card):
        warn(advice)
    refits = settings.refit_anchors and not settings.keep_classes
    refitted = build_coder(card).refit(recipe.object_sizes(train, card)) if refits else {}
    if refitted:
        say(f"The {' and '.join(refitted)} did not fit these objects, and were fitted to them.")
    return replace(card, constants=card.constants | refitted)


def _pixel_range(settings: TrainSettings, dataset: Dataset, source: Checkpoint | None) -> PixelRange | None:
    """QAT goes on from its source, and kept classes are its source's, so both keep that one's range."""
    is_kept = settings.qat or settings.keep_classes
    fitted = source.card.pixel_range if source and is_kept else fit_pixel_range(dataset.splits["train"])
    if fitted:
        say(f"Pixel values from {fitted.low:g} to {fitted.high:g} become 0 to 255. The model keeps this range.")
    return fitted


def _merging(settings: TrainSettings, dataset: Dataset, source: Checkpoint | None) -> Merging:
    """With room for the most crowded image, unless the user chose max_detections."""
    given = settings.head.merging
    if given.max_detections not in (Merging.max_detections, source and source.card.merging.max_detections):
        return given
    return with_room_for([*dataset.splits["train"], *dataset.splits["val"]], given)


def _image_size(settings: TrainSettings, train: list[Sample]) -> Size:
    if settings.image_size == "auto":
        if settings.tile:
            raise InputError("image_size=auto and tile=true both fit the scale to the objects. Choose one of them.")
        size = fit_image_size(train)
        say(f"image_size={list(size)} suits these images and objects.")
        return size
    size = round_up(as_size(settings.image_size), SIZE_MULTIPLE)
    if size != as_size(settings.image_size):
        say(f"image_size is rounded up to {list(size)}: its sides must be multiples of {SIZE_MULTIPLE}.")
    return size

"""The parts of the recipe that fit themselves to the dataset."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import ModelCard, Size
from detector.core.errors import InputError
from detector.core.placement import Placement, scaled
from detector.datasets.dataset import Sample
from detector.training.settings import Augmentation, TrainSettings

FEWEST_BATCHES = 8  # in an epoch: a tiny dataset is repeated, or it would never get enough steps
FEWEST_STEPS = 400  # in a run, before batches are halved
ENOUGH_STEPS = 500  # in a run, before a GPU takes larger batches
MOST_TILES = 4  # of each frame in an epoch
SMALL_OBJECT = 20  # input pixels: tiles are scaled so that three objects in four are larger
MOST_RARITY = 30


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_length: int  # in batches
    batch_size: int  # for each process
    processes: int
    validate_every: int

    @property
    def steps(self) -> int:
        return self.epochs * self.epoch_length

    def progress(self, epoch: int, batch: int) -> float:
        return (epoch * self.epoch_length + batch) / self.steps


def plan_schedule(
    settings: TrainSettings,
    card: ModelCard,
    train: Sequence[Sample],
    val: Sequence[Sample],
    device: str,
    processes: int,
) -> Schedule:
    views = len(train) * _views_per_image(card, train, MOST_TILES)
    epochs = settings.epochs or _epochs(max(views, 8 * FEWEST_BATCHES), settings.qat)
    batch_size = settings.batch_size or _batch_size(views // processes, epochs, card.image_size, device)
    epoch_length = max(FEWEST_BATCHES, math.ceil(views / (batch_size * processes)))
    epoch_length = _limited(epoch_length, settings.trainer.get("limit_train_batches"))
    # Validating an image costs about a third of training on one. Keep it to a thirtieth of the run.
    validation_cost = len(val) * _views_per_image(card, val, math.inf) / 3 / (epoch_length * batch_size * processes)
    affordable = max(1, min(math.ceil(30 * validation_cost), epochs // 2))
    is_watched = settings.patience or settings.callbacks  # they count on each epoch's scores
    validate_every = settings.validate_every or (1 if is_watched else affordable)
    return Schedule(epochs, epoch_length, batch_size, processes, validate_every)


def _limited(batches: int, limit: float | None) -> int:
    """As Lightning reads its limits: an int is a count, and a float a share."""
    if limit is None:
        return batches
    if (limited := min(batches, int(limit * batches if limit <= 1 and isinstance(limit, float) else limit))) < 1:
        raise InputError(f"trainer.limit_train_batches={limit} leaves none of an epoch's {batches} batches.")
    return limited


def _batch_size(views: int, epochs: int, canvas: Size, device: str) -> int:
    """A short run needs steps more than it needs a busy GPU, so its batches are as small there as on a CPU."""
    is_large = canvas[0] * canvas[1] > 512 * 512
    is_short = views >= 8 * FEWEST_BATCHES and views * epochs < 8 * FEWEST_STEPS
    larger = () if device == "cpu" else (8, 16) if is_large else (16, 32)
    affordable = [size for size in larger if views * epochs >= size * ENOUGH_STEPS]
    return max(affordable, default=4 if is_large or is_short else 8)


def _epochs(views: int, qat: bool) -> int:
    return max(1, min(10, round(800 / views))) if qat else max(18, min(50, round(3600 / views)))


def _views_per_image(card: ModelCard, samples: Sequence[Sample], most: float) -> int:
    if card.tile_scale is None:
        return 1
    area = np.mean([math.prod(input_size(sample, card)) for sample in samples])
    return int(min(most, math.ceil(area / math.prod(card.image_size))))


def fit_augmentation(given: Augmentation, epochs: int) -> Augmentation:
    """Past 20 epochs a run starts to learn its images by heart, unless they vary more."""
    scale = round(float(np.interp(epochs, (20, 30), (0.2, 0.7))), 2)
    return replace(given, scale=scale) if given.scale is None else given


def class_weights(
    samples: Sequence[Sample], names: Sequence[str], given: Mapping[str, float], balance: float
) -> np.ndarray:
    """mAP counts every class alike, so a rare one's objects weigh more. The mean object weighs 1."""
    counts = np.bincount(np.concatenate([each.class_ids[~each.ignored] for each in samples]), minlength=len(names))
    rarity = np.minimum(counts.max() / np.maximum(counts, 1), MOST_RARITY)
    weights = rarity**balance * [given.get(name, 1.0) for name in names]
    return (weights / np.average(weights, weights=counts)).astype(np.float32)


def input_size(sample: Sample, card: ModelCard) -> Size:
    """The size of an image at the scale that the network sees it."""
    size = sample.height, sample.width
    return (
        scaled(size, card.tile_scale) if card.tile_scale else Placement.fit(size, card.image_size, card.resize).content
    )


def object_sizes(samples: Sequence[Sample], card: ModelCard) -> np.ndarray:
    """(N, 2): each object's width and height in input pixels."""
    return np.concatenate(
        [
            geometry.sizes(sample.boxes[~sample.ignored])
            * input_size(sample, card)[::-1]
            / (sample.width, sample.height)
            for sample in samples
        ]
    )


def fit_tile_scale(samples: Sequence[Sample], canvas: Size) -> float:
    """As coarse as the small objects allow, between the whole view's scale and the frame's own."""
    sides = np.sqrt(np.concatenate([geometry.areas(sample.boxes[~sample.ignored]) for sample in samples]))
    whole_view = np.median([min(canvas[0] / sample.height, canvas[1] / sample.width) for sample in samples])
    return round(float(max(whole_view, min(1, SMALL_OBJECT / np.quantile(sides, 0.25)))), 3)

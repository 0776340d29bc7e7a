"""The parts of the recipe that fit themselves to the dataset."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import ModelCard, Size
from detector.core.placement import Placement, scaled
from detector.datasets.dataset import Sample
from detector.training.settings import Augmentation, TrainSettings

FEWEST_BATCHES = 8  # in an epoch: a tiny dataset is repeated, or it would never get enough steps
FEWEST_STEPS = 400  # in a run, before batches are halved
ENOUGH_STEPS = 500  # in a run, before a GPU takes larger batches
MOST_TILES = 4  # of each frame in an epoch
SMALL_OBJECT = 20  # input pixels: tiles are scaled so that three objects in four are larger
MOST_RARITY = 30
LAST_RATE = 0.02
FULL_RATE_STEPS = 250


@dataclass(frozen=True)
class Schedule:
    epochs: int
    epoch_length: int  # in batches
    batch_size: int  # for each process
    processes: int
    validate_every: int
    warmup: float

    @property
    def steps(self) -> int:
        return self.epochs * self.epoch_length

    def progress(self, epoch: int, batch: int) -> float:
        return (epoch * self.epoch_length + batch) / self.steps

    def rate_factor(self, epoch: int, batch: int) -> float:
        """A linear rise over the warm-up, then a linear fall. A long run peaks lower, or it would forget its start."""
        warmup_steps = min(max(self.warmup * self.steps, 5), 500)
        rise = min(1, (epoch * self.epoch_length + batch + 1) / warmup_steps)
        peak = min(1, max(0.3, (FULL_RATE_STEPS / self.steps) ** 0.4))
        return peak * rise * max(LAST_RATE, 1 - self.progress(epoch, batch))

    def validates(self, epoch: int) -> bool:
        """Counted back from the last epoch, which is always validated, until a whole interval no longer fits."""
        left = self.epochs - 1 - epoch
        return left == 0 or (left % self.validate_every == 0 and epoch + 1 >= self.validate_every)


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
    # Validating an image costs about a third of training on one. Keep it to a thirtieth of the run.
    validation_cost = len(val) * _views_per_image(card, val, math.inf) / 3 / (epoch_length * batch_size * processes)
    validate_every = settings.validate_every or max(1, min(math.ceil(30 * validation_cost), epochs // 2))
    return Schedule(epochs, epoch_length, batch_size, processes, validate_every, settings.optimizer.warmup)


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

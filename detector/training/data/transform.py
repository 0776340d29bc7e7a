"""The user's own function of a training image and its boxes."""

import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from detector.core import boxes as geometry
from detector.core.errors import InputError, first_line
from detector.datasets.dataset import EVERY_CLASS
from detector.training.data.augmentation import LEAST_SIDE, ImageLabels

Transform = Callable[[np.ndarray, np.ndarray, np.ndarray], tuple[Any, Any, Any]]  # of image, boxes and class ids
Labelled = tuple[np.ndarray, ImageLabels]

CONTRACT = "transform= must return (image, boxes, class_ids)"


def transform_all(transform: Transform, images: Sequence[Labelled], seed: int) -> list[Labelled]:
    with _seeded(seed):
        return [_transformed(transform, *each) for each in images]


def _transformed(transform: Transform, image: np.ndarray, labels: ImageLabels) -> Labelled:
    result = transform(image, labels.boxes, _mirrored(labels.class_ids, labels.ignored))
    try:
        new_image, boxes, ids = map(np.asarray, result)
        boxes, ids = boxes.astype(np.float32).reshape(-1, 4), ids.astype(np.int64).reshape(-1)
    except (TypeError, ValueError) as error:
        raise InputError(f"{CONTRACT}: {first_line(error)}.") from None
    if (new_image.shape, new_image.dtype) != (image.shape, image.dtype):
        raise InputError(f"{CONTRACT}, with a uint8 image of {image.shape}, not {new_image.dtype} {new_image.shape}.")
    if len(boxes) != len(ids):
        raise InputError(f"{CONTRACT}, with an id for each box, and it gave {len(boxes)} boxes and {len(ids)} ids.")
    are_fractions = len(boxes) > 0 and 0 <= boxes.min() <= boxes.max() <= 1 < labels.boxes.max(initial=0)
    if are_fractions or not np.isfinite(boxes).all() or (boxes[:, 2:] < boxes[:, :2]).any():
        raise InputError(f"{CONTRACT}, with each box as left, top, right and bottom in pixels.")
    boxes = geometry.clip(boxes, *image.shape[:2])
    present = (geometry.sizes(boxes) >= LEAST_SIDE).all(axis=1)
    return new_image, ImageLabels(boxes[present], _mirrored(ids, ids < 0)[present], ids[present] < 0)


def _mirrored(class_ids: np.ndarray, ignored: np.ndarray) -> np.ndarray:
    """An ignore region passes through the transform as a negative id. Mirroring again gives its class back."""
    return np.where(ignored, 2 * EVERY_CLASS - class_ids, class_ids)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """A transform may draw on the global generators. Seeding them for each batch keeps a resumed run exact."""
    pythons, numpys = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            random.seed(seed)
            np.random.seed(seed)
            torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(pythons)
        np.random.set_state(numpys)

"""Choosing among boxes inside the file, with outputs of fixed size."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import Coder
from detector.coding.decoding import decode_all
from detector.core.card import ModelCard
from detector.runtime.postprocessing.merging import MOST_CANDIDATES


class SelectionOps(ArrayOps, ABC):
    """What a format must lower, beyond a coder's arithmetic, to choose among boxes."""

    def depth(self, max_detections: int) -> int:
        """How many of the best candidates to consider."""
        return MOST_CANDIDATES

    @abstractmethod
    def top(self, scores: Array, count: int) -> tuple[Array, Array]:
        """The highest scores of the last axis, best first, and their indices."""

    @abstractmethod
    def nms(self, boxes: Array, scores: Array, iou: float, above: float, limit: int) -> tuple[Array, Array]:
        """Exactly `limit` indices, the survivors' first, and how many of them are survivors."""

    @abstractmethod
    def as_float(self, values: Array) -> Array: ...

    @abstractmethod
    def clip(self, values: Array, low: float, high: float) -> Array: ...


def final_detections(
    coder: Coder, ops: SelectionOps, maps: Mapping[str, Array], card: ModelCard, confidence: float
) -> dict[str, Array]:
    """After NMS, in the order in which programs read an SSD's outputs."""
    level_boxes, level_scores, first_classes = [], [], []
    for boxes, values in decode_all(coder, ops, maps):
        # Cell by cell, as the runtime lists them, so that equal scores fall in the same order.
        boxes, scores = (ops.transpose(each, (0, 2, 1, 3)) for each in (boxes, coder.scores(values)))
        _, cells, slots, scores_per_box = ops.shape(scores)
        level_boxes.append(ops.reshape(boxes, (-1, 4)))
        level_scores.append(ops.reshape(scores, (-1,)))
        first_classes.append(np.tile(coder.first_class(np.arange(slots)), cells).astype(np.float32))
    first_class = np.concatenate(first_classes)

    considered = min(ops.depth(card.merging.max_detections), len(first_class) * scores_per_box)
    scores, best = ops.top(ops.concat(level_scores, 0), considered)
    rows = best // scores_per_box
    boxes = ops.take(ops.concat(level_boxes, 0), rows)
    classes = ops.take(ops.constant(first_class), rows) + ops.as_float(best - rows * scores_per_box)
    # NMS gets ranks for scores: int8 scores are often equal, and it would break ties as it likes.
    ranks = ops.constant(np.arange(considered, 0, -1, dtype=np.float32)) * ops.as_float(scores >= confidence)
    ranks = ranks * ops.as_float(boxes[:, 2] > boxes[:, 0]) * ops.as_float(boxes[:, 3] > boxes[:, 1])

    # Each class is moved to a place of its own, so that one NMS treats them separately.
    apart = boxes + ops.reshape(classes, (-1, 1)) * (4.0 * max(card.image_size))
    limit = card.merging.max_detections
    kept, count = ops.nms(apart, ranks, card.merging.iou, 0.5, limit)
    count = ops.reshape(ops.as_float(count), (1,))
    real = ops.as_float(ops.constant(np.arange(limit, dtype=np.float32)) < count)

    boxes, (height, width) = ops.take(boxes, kept), card.image_size
    fractions = ops.concat(
        [boxes[:, 1:2] / height, boxes[:, 0:1] / width, boxes[:, 3:4] / height, boxes[:, 2:3] / width], 1
    )
    return {
        "boxes": ops.reshape(ops.clip(fractions, 0.0, 1.0) * ops.reshape(real, (limit, 1)), (1, limit, 4)),
        "classes": ops.reshape(ops.take(classes, kept) * real, (1, limit)),
        "scores": ops.reshape(ops.take(scores, kept) * real, (1, limit)),
        "count": count,
    }

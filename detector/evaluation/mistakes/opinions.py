"""What a model makes of a labelled image.

A model that was trained on a wrong class often repeats it, but only in the picture as it learned it. So each label's
class is also judged upside down, on its side and in close-up, where only what the right labels taught still holds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.core.drawing import shrunk
from detector.core.images import Turn
from detector.core.images.headers import upright
from detector.core.parallel import map_ahead
from detector.datasets.dataset import Sample
from detector.evaluation.matching import MATCH_IOU, checkable
from detector.evaluation.metrics import with_room_for
from detector.runtime.options import ABOVE_ANY_SCORE, PredictOptions
from detector.runtime.predictor import Frame, Predictor

LOWEST_SCORE = 0.02
TURNS = (Turn(), Turn(mirror_y=True), Turn(transpose=True, mirror_x=True))
ZOOM = 1.6
CLOSE_UP_MARGIN = 1.1  # a close-up's side is at least this many times its label's


@dataclass(frozen=True)
class Opinion:
    found: Detections  # in the image as it is
    support: np.ndarray  # (labels, classes): each class's score at each label, as a mean over the views


def opinions(predictor: Predictor, samples: Sequence[Sample], dataset_ids: np.ndarray) -> Iterator[Opinion]:
    """`dataset_ids` has the samples' id for each class of the model, or a negative number where they have none."""
    plan = predictor.plan(PredictOptions())
    thresholds = np.where(dataset_ids < 0, ABOVE_ANY_SCORE, LOWEST_SCORE).astype(np.float32)
    plan = replace(plan, thresholds=thresholds, merging=with_room_for(samples, plan.merging))
    streaming, class_count = predictor.streaming, dataset_ids.max() + 1

    def opinion(sample: Sample) -> Opinion:
        pixels = predictor.frame(sample.path, plan).pixels
        pixels = pixels if plan.tile else shrunk(pixels, 2 * max(predictor.image_size))
        scale = np.tile(np.divide(pixels.shape[1::-1], (sample.width, sample.height)), 2)

        def in_view(view: np.ndarray, turn: Turn = TURNS[0], corner: np.ndarray | int = 0) -> Detections:
            view = np.ascontiguousarray(upright(view, turn))
            (found,) = streaming.detect([Frame(view, view.shape[:2])], plan)
            boxes = (_turned_back(found.boxes, turn, *view.shape[:2]) + corner) / scale
            return checkable(sample, Detections(boxes.astype(np.float32), found.scores, dataset_ids[found.class_ids]))

        views = [in_view(pixels, turn) for turn in (TURNS[:1] if sample.ignored.all() else TURNS)]
        support = np.sum([_support(sample, found, class_count) for found in views], axis=0)
        for (left, top, right, bottom), shown in _close_ups(sample.boxes * scale, ~sample.ignored, *pixels.shape[:2]):
            found = in_view(pixels[top:bottom, left:right], corner=np.array([left, top, left, top]))
            support += _support(sample, found, class_count) * shown[:, None]
        return Opinion(views[0], support / (len(TURNS) + 1))

    return map_ahead(opinion, samples, threads=2)


def _turned_back(boxes: np.ndarray, turn: Turn, height: int, width: int) -> np.ndarray:
    boxes = geometry.mirror(boxes, 0, width) if turn.mirror_x else boxes
    boxes = geometry.mirror(boxes, 1, height) if turn.mirror_y else boxes
    return boxes[:, [1, 0, 3, 2]] if turn.transpose else boxes


def _close_ups(
    boxes: np.ndarray, wanted: np.ndarray, height: int, width: int
) -> Iterator[tuple[list[int], np.ndarray]]:
    """Windows that between them show each wanted box whole, with the boxes for which each window counts."""
    limits, waiting = np.array([width, height]), wanted.copy()
    while waiting.any():
        first = waiting.argmax()
        side = np.minimum(max(limits.max() / ZOOM, CLOSE_UP_MARGIN * geometry.sizes(boxes[first]).max()), limits)
        start = np.clip((boxes[first, :2] + boxes[first, 2:] - side) / 2, 0, limits - side)
        window = np.concatenate([np.floor(start), np.ceil(start + side)]).astype(int)
        shown = waiting & (boxes[:, :2] >= window[:2]).all(axis=1) & (boxes[:, 2:] <= window[2:]).all(axis=1)
        shown[first] = True  # whatever rounding did
        waiting &= ~shown
        yield window.tolist(), shown


def _support(sample: Sample, found: Detections, class_count: int) -> np.ndarray:
    """In a crowd, a detection that fits a label of its own class says nothing of that label's neighbours."""
    touches = geometry.ious(found.boxes, sample.boxes) >= MATCH_IOU
    agrees = touches & (found.class_ids[:, None] == sample.class_ids)
    rows, labels = np.nonzero(np.where(agrees.any(axis=1, keepdims=True), agrees, touches))
    support = np.zeros((len(sample.boxes), class_count))
    np.maximum.at(support, (labels, found.class_ids[rows]), found.scores[rows])
    return support

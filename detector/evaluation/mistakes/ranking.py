"""How likely each label is to be wrong, and each unlabelled object to lack one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.datasets.dataset import EVERY_CLASS, Sample
from detector.evaluation.matching import MATCH_IOU
from detector.evaluation.mistakes.opinions import Opinion

Kind = Literal["missing box", "wrong class", "loose box", "no object"]

# The score at which a detection with nothing against it is as likely as not to show a mistake. False boxes are
# common, while a class that the model prefers at a labelled object is seldom wrong.
EVEN_FOR_BOX, EVEN_FOR_CLASS = 0.4, 0.15
LEAST_FOR_MISSING = 0.1  # weaker boxes would fill the ranking, and are next to never objects
NEAR_IOU = 0.25  # the overlap from which a detection may be of a loose label's object
OVERLAPS, LOOSENESS = (0.45, 0.85, 1.0), (1.0, 0.01, 0.0)  # and linear in between
SLACK = 0.01  # of the image's longer side: no model places an edge more finely, which matters for small boxes
MOST_FOR_NO_OBJECT = 0.2  # a model misses an object far more often than a person draws a box round nothing


class Guess(NamedTuple):
    """What the model would put in a label's place."""

    box: np.ndarray
    class_id: int
    score: float


@dataclass(frozen=True, eq=False)
class Suspect:
    """A label, or an object that has none, with the mistake that is likeliest there."""

    sample: Sample
    kind: Kind
    suspicion: float  # from 0 to 1
    box: np.ndarray  # the label's, or the model's where it is missing
    class_id: int | None  # the label's
    guess: Guess | None


def suspects_in(sample: Sample, opinion: Opinion) -> Iterator[Suspect]:
    found = _outside_ignore_regions(sample, opinion.found).best()
    overlaps = geometry.ious(found.boxes, sample.boxes) * ~sample.ignored
    touches = overlaps >= MATCH_IOU
    is_unlabelled = ~touches.any(axis=1)
    # A detection is of the label of its class that it fits best. One that only comes near counts half, or else an
    # unlabelled neighbour would often pass for the label's object.
    own = overlaps * (found.class_ids[:, None] == sample.class_ids)
    fits = (own == own.max(axis=1, keepdims=True, initial=0)) & (own >= NEAR_IOU)
    claims = found.scores[:, None] * fits * (touches + is_unlabelled[:, None] / 2)

    for label in np.flatnonzero(~sample.ignored):
        guess = None
        if claims[:, label].any():
            guess = _guess(found, best := claims[:, label].argmax())
            is_unlabelled[best] = False
        options = _mistakes_of(sample, sample.boxes[label], int(sample.class_ids[label]), guess, opinion.support[label])
        yield max(options, key=lambda each: each.suspicion)
    yield from _missing(sample, found[is_unlabelled & (found.scores >= LEAST_FOR_MISSING)])


def _mistakes_of(
    sample: Sample, box: np.ndarray, class_id: int, guess: Guess | None, support: np.ndarray
) -> Iterator[Suspect]:
    if guess:
        margin = SLACK * max(sample.height, sample.width) * np.array([[-1, -1, 1, 1]])
        looseness = np.interp(geometry.ious(box + margin, guess.box + margin).item(), OVERLAPS, LOOSENESS)
        yield Suspect(sample, "loose box", _weighed(guess.score, 0, EVEN_FOR_BOX) * looseness, box, class_id, guess)
    else:
        suspicion = MOST_FOR_NO_OBJECT * (1 - _weighed(support.max(), 0, EVEN_FOR_CLASS))
        yield Suspect(sample, "no object", suspicion, box, class_id, None)
    rivals = support * (np.arange(len(support)) != class_id)
    if rivals.any():
        suspicion = _weighed(rivals.max(), support[class_id], EVEN_FOR_CLASS)
        yield Suspect(sample, "wrong class", suspicion, box, class_id, Guess(box, int(rivals.argmax()), rivals.max()))


def _missing(sample: Sample, unlabelled: Detections) -> Iterator[Suspect]:
    """One for each object, in however many classes it was found. A part of a labelled object counts for less."""
    is_repeat = np.tril(geometry.ious(unlabelled.boxes, unlabelled.boxes) >= MATCH_IOU, -1).any(axis=1)
    objects = unlabelled[np.flatnonzero(~is_repeat)]
    shared = geometry.intersections(objects.boxes, sample.boxes) * (objects.class_ids[:, None] == sample.class_ids)
    covered = np.minimum(shared.sum(axis=1) / geometry.areas(objects.boxes), 1)
    for index in range(len(objects)):
        guess = _guess(objects, index)
        yield Suspect(
            sample, "missing box", _weighed(guess.score, covered[index], EVEN_FOR_BOX), guess.box, None, guess
        )


def _weighed(score: float, against: float, even: float) -> float:
    return float(score**2 / (score**2 + against**2 + even**2))


def _guess(found: Detections, index: int | np.integer) -> Guess:
    return Guess(found.boxes[index], int(found.class_ids[index]), float(found.scores[index]))


def _outside_ignore_regions(sample: Sample, found: Detections) -> Detections:
    applies = sample.ignored & ((found.class_ids[:, None] == sample.class_ids) | (sample.class_ids == EVERY_CLASS))
    inside = geometry.intersections(found.boxes, sample.boxes) >= MATCH_IOU * geometry.areas(found.boxes)[:, None]
    return found[~(inside & applies).any(axis=1)]

"""Drawing a validation split for a dataset that has none."""

import numpy as np

from detector.datasets.validation import likeness
from detector.datasets.validation.lineage import RANKS, Lineage, Side, ranks

VALIDATION_SHARE, LEAST_SHARE, GREATEST_SHARE = 0.2, 0.05, 0.5
ONE_SCENE_SHARE = 0.75  # a group of this much of the dataset is cut in two, since nothing else would stand for it
WIDEST_GAP, STILL_CAMERA_GAP = 0.25, 0.1  # shares of the training images


def draw_sides(prints: np.ndarray, has_objects: np.ndarray, lineage: Lineage) -> np.ndarray:
    """A side for each image. They come in name order, each once.

    An image that the lineage knows keeps its side, and the images that look like it follow. Each other group of
    alike images goes by its own rank, so that it keeps its side while the dataset changes around it.
    """
    known = lineage.sides_of(prints)
    is_new = known == Side.NEW
    if not is_new.any():
        return known
    groups, group_sides = lineage.group_sides(prints)
    sides = np.where(is_new, np.where(group_sides == Side.VAL, Side.VAL, Side.TRAIN), known).astype(np.uint8)

    largest = groups == np.bincount(groups, has_objects & is_new).argmax()
    scene = np.flatnonzero(largest & is_new & has_objects)
    is_free = group_sides == Side.NEW
    if len(scene) > max(1, ONE_SCENE_SHARE * has_objects.sum()):
        cut = scene[-max(1, round(VALIDATION_SHARE * len(scene)))]
        sides[largest & is_new] = np.where(np.flatnonzero(largest & is_new) < cut, Side.TRAIN, Side.VAL)
        is_free &= ~largest

    _hold_out(_by_rank(prints, groups, is_free, lineage.seed), sides, has_objects)
    sides[_gap(prints["look"], sides, is_new)] = Side.UNUSED
    return sides


def _by_rank(prints: np.ndarray, groups: np.ndarray, is_free: np.ndarray, seed: int) -> list[tuple[int, list[int]]]:
    """The free groups' ranks and members. A group has the rank of its lowest digest, so that size does not count."""
    members: dict[int, list[int]] = {}
    for index in np.flatnonzero(is_free)[np.argsort(prints["digest"][is_free])].tolist():
        members.setdefault(groups[index], []).append(index)
    leaders = prints[[group[0] for group in members.values()]]
    return sorted(zip(ranks(leaders, seed).tolist(), members.values(), strict=True))


def _hold_out(ranked: list[tuple[int, list[int]]], sides: np.ndarray, has_objects: np.ndarray) -> None:
    """Move the lowest fifth of the ranks to validation: more if it would be too small, fewer if training would."""
    images, objects = int((sides == Side.VAL).sum()), int(has_objects[sides == Side.VAL].sum())
    most_objects = GREATEST_SHARE * has_objects.sum()
    for rank, group in ranked:
        adds_objects = int(has_objects[group].sum())
        is_wanted = rank < VALIDATION_SHARE * RANKS or images < int(LEAST_SHARE * len(sides))
        fits = images + len(group) <= GREATEST_SHARE * len(sides)
        if ((is_wanted and fits) or (adds_objects and not objects)) and objects + adds_objects <= most_objects:
            sides[group] = Side.VAL
            images, objects = images + len(group), objects + adds_objects


def _gap(looks: np.ndarray, sides: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """The new training images that look like a validation image, as the frames before a cut do."""
    training = np.flatnonzero(sides == Side.TRAIN)
    distances, _ = likeness.nearest(looks[training], looks[sides == Side.VAL])
    alike = training[np.argsort(distances, kind="stable")][: (distances < likeness.ALIKE).sum()]
    if len(alike) > WIDEST_GAP * len(training):  # A still camera's frames all look alike. Only the likest are left out.
        return alike[is_new[alike]][: int(STILL_CAMERA_GAP * is_new.sum())]
    return alike[is_new[alike]]

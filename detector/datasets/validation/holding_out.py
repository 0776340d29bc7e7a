"""Drawing a validation split for a dataset that has none."""

from collections import Counter, defaultdict

import numpy as np

from detector.datasets.validation import likeness
from detector.datasets.validation.lineage import RANKS, Lineage, Side, ranks

BACKGROUND = -1
VALIDATION_SHARE, LEAST_SHARE, GREATEST_SHARE = 0.2, 0.05, 0.5
ONE_SCENE_SHARE = 0.75  # a group with more of the dataset than this is cut in two, so that it is validated too
WIDEST_GAP, STILL_CAMERA_GAP = 0.25, 0.1  # shares of the training images


def draw_sides(prints: np.ndarray, classes: np.ndarray, lineage: Lineage) -> np.ndarray:
    """A side for each image. They come in name order, each once, with their rarest class or BACKGROUND.

    An image that the lineage knows keeps its side, and the images that look like it follow. Each other group of
    alike images goes by its own rank, so that it keeps its side while the dataset changes around it.
    """
    known = lineage.sides_of(prints)
    is_new, has_objects = known == Side.NEW, classes != BACKGROUND
    if not is_new.any():
        return known
    groups, group_sides = lineage.group_sides(prints)
    sides = np.where(is_new, np.where(group_sides == Side.VAL, Side.VAL, Side.TRAIN), known).astype(np.uint8)

    group_sizes = np.bincount(groups, has_objects & is_new)[groups]
    is_main_scene = is_new & (group_sizes > ONE_SCENE_SHARE * has_objects.sum())
    _cut(is_main_scene, groups, classes, sides)
    is_free = (group_sides == Side.NEW) & ~is_main_scene
    _hold_out(_by_rank(prints, groups, is_free, lineage.seed), classes, sides)
    if has_objects[sides == Side.VAL].sum() < max(1, int(LEAST_SHARE * has_objects.sum())):
        _cut(is_free & (sides == Side.TRAIN) & (group_sizes > 1), groups, classes, sides)  # such as a clip per class
    sides[_gap(prints["look"], sides, is_new)] = Side.UNUSED
    return sides


def _cut(is_cut: np.ndarray, groups: np.ndarray, classes: np.ndarray, sides: np.ndarray) -> None:
    """Move the last fifth of each group to validation, class by class, since files are often sorted by class."""
    runs = defaultdict(list)
    for index in np.flatnonzero(is_cut).tolist():
        runs[groups[index], classes[index]].append(index)
    sides[is_cut] = Side.TRAIN
    for run in runs.values():
        sides[run[round((1 - VALIDATION_SHARE) * len(run)) :]] = Side.VAL
    with_objects = np.flatnonzero(is_cut & (classes != BACKGROUND))
    if len(with_objects) > 1 and Side.VAL not in sides[with_objects]:
        sides[with_objects[-1]] = Side.VAL


def _by_rank(prints: np.ndarray, groups: np.ndarray, is_free: np.ndarray, seed: int) -> list[tuple[int, list[int]]]:
    """The free groups' ranks and members. A group has the rank of its lowest digest, so that size does not count."""
    members: dict[int, list[int]] = {}
    for index in np.flatnonzero(is_free)[np.argsort(prints["digest"][is_free])].tolist():
        members.setdefault(groups[index], []).append(index)
    leaders = prints[[group[0] for group in members.values()]]
    return sorted(zip(ranks(leaders, seed).tolist(), members.values(), strict=True))


def _hold_out(ranked: list[tuple[int, list[int]]], classes: np.ndarray, sides: np.ndarray) -> None:
    """Move the lowest fifth of the ranks to validation: more if it would be too small, fewer if training would."""
    has_objects = classes != BACKGROUND
    images, objects = int((sides == Side.VAL).sum()), int(has_objects[sides == Side.VAL].sum())
    most_objects = GREATEST_SHARE * has_objects.sum()
    in_training = Counter(classes[sides == Side.TRAIN].tolist())
    for rank, group in ranked:
        taken = Counter(class_id for class_id in classes[group].tolist() if class_id != BACKGROUND)
        is_wanted = rank < VALIDATION_SHARE * RANKS or images < int(LEAST_SHARE * len(sides))
        is_needed = taken and not objects
        fits = images + len(group) <= GREATEST_SHARE * len(sides)
        takes_a_class = len(group) > 1 and any(count == in_training[class_id] for class_id, count in taken.items())
        if ((is_wanted and fits) or is_needed) and objects + taken.total() <= most_objects and not takes_a_class:
            sides[group] = Side.VAL
            images, objects = images + len(group), objects + taken.total()
            in_training.subtract(taken)


def _gap(looks: np.ndarray, sides: np.ndarray, is_new: np.ndarray) -> np.ndarray:
    """The new training images that look like a validation image, as the frames before a cut do."""
    training = np.flatnonzero(sides == Side.TRAIN)
    distances, _ = likeness.nearest(looks[training], looks[sides == Side.VAL])
    alike = training[np.argsort(distances, kind="stable")][: (distances < likeness.ALIKE).sum()]
    if len(alike) > WIDEST_GAP * len(training):  # A still camera's frames all look alike. Only the likest are left out.
        return alike[is_new[alike]][: int(STILL_CAMERA_GAP * is_new.sum())]
    return alike[is_new[alike]]

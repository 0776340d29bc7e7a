import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers

from detector.core.detections import Detections
from detector.runtime.tracking import Tracker
from detector.runtime.tracking.assignment import best_pairs
from tests.runtime import crossings


def boxes_at(*objects):
    """Each is a left edge, a score and a class id."""
    lefts, scores, class_ids = np.array(objects, np.float32).reshape(-1, 3).T
    return Detections(np.add.outer(lefts, [0, 0, 40, 0]) * [1, 0, 1, 0] + [0, 0, 0, 40], scores, class_ids.astype(int))


def follow(frames, times=None):
    tracker = Tracker(np.full(3, 0.25))
    times = np.arange(len(frames)) / 30 if times is None else times
    found = [tracker.update(boxes_at(*frame), time) for frame, time in zip(frames, times, strict=True)]
    return [each.track_ids.tolist() for each in found], tracker.counts


@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=5), elements=integers(-5, 20)))
def test_the_pairing_is_the_best_of_all(gains):
    rows, columns = best_pairs(*np.indices(gains.shape).reshape(2, -1), gains.ravel())
    square = np.pad(gains.clip(0), [(0, 5 - side) for side in gains.shape])
    assert len(set(rows)) == len(set(columns)) == len(rows) and (gains[rows, columns] > 0).all()
    assert gains[rows, columns].sum() == max(square[range(5), each].sum() for each in itertools.permutations(range(5)))


@pytest.mark.parametrize("name", ["crossing", "cropped by the pillar", "two thirds dropped", "5 frames a second"])
def test_crossing_objects_keep_their_ids(name):
    scene, random, tracker = crossings.SCENES[name], np.random.default_rng(0), Tracker(np.full(3, 0.25))
    frames = [(t, tracker.update(crossings.detected(t, scene, random), t.time)) for t in crossings.truths(scene, 0)]
    assert crossings.idf1(frames) >= 0.9
    assert sum(tracker.counts.values()) == len({id_ for _, found in frames for id_ in found.track_ids.tolist()})


def test_idf1_halves_when_two_ids_swap_halfway():
    found = boxes_at((0, 1, 0), (100, 1, 0))
    truth = crossings.Truth(0, found.boxes, found.class_ids, np.ones(2))
    frames = [(truth, replace(found, track_ids=np.array(ids))) for ids in ([1, 2], [2, 1])]
    assert crossings.idf1(frames) == 0.5 and crossings.idf1(frames[:1]) == 1


@pytest.mark.parametrize(("hidden", "last_id"), [(40, 1), (90, 2)])
def test_an_id_survives_a_short_occlusion_only(hidden, last_id):
    frames = [[] if 20 <= frame < 20 + hidden else [(3 * frame, 0.9, 0)] for frame in range(120)]
    assert follow(frames)[0][-1] == [last_id]


def test_weak_boxes_continue_a_track_and_start_none():
    ids, counts = follow([[(frame, 0.9 if frame < 3 else 0.15, 0), (300, 0.2, 1)] for frame in range(90)])
    assert ids == [[1]] * 90 and counts == {0: 1}
    assert Tracker(np.array([0.25, 2])).weak_thresholds == pytest.approx([0.1, 2])


def test_a_box_of_one_frame_is_no_object():
    assert follow([[], [(0, 0.9, 0)], [], [(300, 0.9, 1)], [(301, 0.9, 1)]]) == ([[], [], [], [], [1]], {1: 1})


def test_an_object_whose_class_flickers_counts_once_for_its_commonest():
    guesses = itertools.cycle([[1], [2], [2, 1], [2], [0, 2]])
    frames = [[(2 * frame, 0.8 - 0.2 * rank, id_) for rank, id_ in enumerate(next(guesses))] for frame in range(60)]
    assert follow(frames) == ([[1]] * 60, {2: 1})


def test_the_time_of_a_frame_tells_where_its_objects_are():
    """After the gap, each object is where its neighbour would be if no frame had been dropped."""
    times = [*np.arange(10) / 30, 9 / 30 + 0.6]
    frames = [[(100 * time + left, 0.9, 0) for left in (0, 60, 120)] for time in times]
    assert follow(frames, times)[0][-1] == [1, 2, 3]


@pytest.mark.parametrize("times", [np.arange(6) * 1.0, np.arange(6) * 600.0, [0] * 6, [5, 4, 3, 9, 0, 1], [None] * 6])
def test_any_clock_will_do_for_an_object_that_stands_still(times):
    assert follow([[], *[[(0, 0.3, 0)]] * 5], times) == ([[], [], [1], [1], [1], [1]], {0: 1})


def test_memory_does_not_grow_with_the_objects_seen():
    tracker, sizes = Tracker(np.full(3, 0.25)), []
    for frame in range(600):
        tracker.update(boxes_at((frame // 3 * 500, 0.9, 0)), frame / 10)
        sizes.append(len(pickle.dumps(tracker)))
    assert tracker.counts == {0: 200} and max(sizes[300:]) <= max(sizes[:300]) + 8

"""Both sides of a parity check share these, so they are held to values worked by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.coding.anchors import possible_recall, refit_anchors
from detector.coding.decoding import Output, decode_passing
from detector.coding.gridbox import GridboxCoder
from detector.coding.yolo import YoloCoder
from detector.coding.yolov8 import Yolov8Coder
from detector.coding.yolox import YoloxCoder

ANCHORS = [
    [[10, 13], [16, 30], [33, 23]],
    [[30, 61], [62, 45], [59, 119]],
    [[116, 90], [156, 198], [373, 326]],
]


def blank_maps(coder, side=256):
    return {
        name: np.full(
            (side // stride, side // stride, coder.slots * quantity.depth),
            -20 * quantity.is_score,
            np.float32,
        )
        for name, (stride, quantity) in coder.maps.items()
    }


def decode(coder, maps, confidence):
    return decode_passing(coder, {name: Output(each) for name, each in maps.items()}, confidence)


def test_yolo_zero_logits_give_the_anchor_at_the_cells_centre():
    coder = YoloCoder(2, [8, 16, 32], ANCHORS)
    maps = blank_maps(coder)
    maps["objectness_8"][2, 3, 0] = maps["classes_8"][2, 3, 1] = 0
    found = decode(coder, maps, 0.25)  # and a score equal to the threshold passes
    assert (found.boxes.tolist(), found.scores.tolist(), found.class_ids.tolist()) == (
        [[23, 13.5, 33, 26.5]],
        [0.25],
        [1],
    )


def test_yolo_keeps_every_class_that_passes():
    coder = YoloCoder(3, [8, 16, 32], ANCHORS)
    maps = blank_maps(coder)
    maps["objectness_32"][1, 1, 2] = maps["classes_32"][1, 1, [6, 8]] = 5
    assert decode(coder, maps, 0.5).class_ids.tolist() == [0, 2]


def test_gridbox_measures_from_half_a_pixel_into_the_cell():
    coder = GridboxCoder(3, 16)
    maps = blank_maps(coder)
    maps["coverage_16"][10, 9, 1] = 0
    maps["distances_16"][10, 9, 4:8] = 1.2714, 2.3, 1.4714, 2.2714
    found = decode(coder, maps, 0.5)
    np.testing.assert_allclose(found.boxes, [[100, 80, 196, 240]], atol=0.01)
    assert found.class_ids.tolist() == [1]


@given(st.integers(0, 1000), st.floats(0.001, 0.99))
def test_integer_maps_decode_as_their_real_values_do(seed, confidence):
    coder, random = GridboxCoder(2, 16), np.random.default_rng(seed)
    stored = {
        name: Output(random.integers(-128, 128, each.shape, np.int8), 0.052, 11)
        for name, each in blank_maps(coder, 64).items()
    }
    found = decode_passing(coder, stored, confidence)
    scores = 1 / (1 + np.exp(-stored["coverage_16"].real().ravel()))
    np.testing.assert_array_equal(found.scores, scores[scores >= np.float32(confidence)])


def test_anchors_that_fit_are_kept():
    sizes = np.random.default_rng(0).uniform(20, 100, (500, 2))
    assert refit_anchors(np.reshape(ANCHORS, (9, 2)), sizes) is None


@pytest.mark.parametrize("count", [3, 500])
def test_anchors_are_refitted_to_long_thin_objects(count):
    sizes = np.random.default_rng(0).uniform((150, 3), (300, 6), (count, 2))
    anchors = refit_anchors(np.reshape(ANCHORS, (9, 2)), sizes)
    assert possible_recall(sizes, anchors) == 1
    assert (np.diff(anchors.prod(axis=1)) >= 0).all()


def test_yolox_measures_from_the_cells_corner():
    coder = YoloxCoder(2, [8, 16, 32])
    maps = blank_maps(coder)
    maps["objectness_16"][2, 3] = maps["classes_16"][2, 3, 1] = 0
    maps["box_16"][2, 3] = 0.5, 0.25, np.log(3), 0
    found = decode(coder, maps, 0.2)
    np.testing.assert_allclose(found.boxes, [[32, 28, 80, 44]], atol=1e-4)
    assert (found.scores.tolist(), found.class_ids.tolist()) == ([0.25], [1])


def test_yolov8_takes_each_sides_mean_bin_from_the_cells_centre():
    coder = Yolov8Coder(3, [8, 16, 32], 16)
    maps = blank_maps(coder)
    maps["classes_8"][10, 12, [0, 2]] = 0
    maps["sides_8"][10, 12, [1, 16 + 2, 16 + 3, 32 + 0, 48 + 15]] = 30  # left 1, top 2.5, right 0, bottom 15
    found = decode(coder, maps, 0.5)
    np.testing.assert_allclose(found.boxes, [[92, 64, 100, 204]] * 2, atol=1e-4)
    assert found.class_ids.tolist() == [0, 2]

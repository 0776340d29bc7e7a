import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from compatibility import manual
from detector.core.boxes import ious, mirror
from detector.core.placement import Placement
from tests.support import random_boxes

sizes = st.tuples(st.integers(1, 1500), st.integers(1, 1500))
canvases = st.tuples(st.sampled_from([64, 320, 544]), st.sampled_from([96, 320, 960]))
rules = st.sampled_from(["letterbox", "stretch"])


@given(sizes, canvases, rules)
def test_boxes_return_from_the_canvas_unchanged(size, canvas, rule):
    placement, boxes = Placement.fit(size, canvas, rule), random_boxes(np.random.default_rng(0), 5)
    np.testing.assert_allclose(placement.to_image(placement.to_canvas(boxes)), boxes, atol=0.05)


@given(sizes, canvases, rules)
def test_the_pixels_land_where_the_boxes_do(size, canvas, rule):
    placement = Placement.fit(size, canvas, rule)
    painted = placement.paint(np.full((*size, 3), 255, np.uint8))
    rows, columns = np.nonzero(painted[..., 0] == 255)
    corners = placement.to_canvas(np.array([[0, 0, size[1], size[0]]], np.float32))[0]
    assert painted.shape == (*canvas, 3)
    np.testing.assert_allclose(corners, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=1e-3)


@given(sizes, canvases, rules)
@example((1079, 1441), (64, 96), "letterbox")  # three halvings of odd sides
@example((33, 192), (64, 96), "letterbox")  # 16.5 rows
@example((1500, 100), (64, 96), "stretch")  # only one side could be halved
def test_a_client_written_from_the_manual_gets_our_canvas(size, canvas, rule):
    noise = np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)
    placement, card = Placement.fit(size, canvas, rule), {"image_size": canvas, "resize": rule}
    np.testing.assert_allclose(manual.canvas_of(noise, card).astype(int), placement.paint(noise), atol=2)
    box = np.array([[0.25, 0.25, 0.5, 1]]) * (size[::-1] * 2)
    (back,) = manual.in_image([*placement.to_canvas(box)[0], 1, 0], noise, card)
    np.testing.assert_allclose(back[:4], box[0], atol=0.01)


def test_a_letterbox_is_centred_on_grey_with_the_odd_pixel_below():
    painted = Placement.fit((31, 64), (64, 64), "letterbox").paint(np.zeros((31, 64, 3), np.uint8))
    assert painted[:, 0, 0].tolist() == [114] * 16 + [0] * 31 + [114] * 17


def test_mirroring_has_no_off_by_one():
    assert mirror(np.array([[0.0, 1, 10, 5]]), 0, 100).tolist() == [[90, 1, 100, 5]]


@given(st.integers(0, 1000))
def test_iou_is_symmetric_and_one_on_itself(seed):
    boxes = random_boxes(np.random.default_rng(seed), 8)
    overlaps = ious(boxes, boxes)
    np.testing.assert_allclose(overlaps, overlaps.T, atol=1e-6)
    np.testing.assert_allclose(overlaps.diagonal(), 1, atol=1e-5)

"""TTA and tiling, on a stand-in network that reports exactly where the white rectangles are."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.coding.decoding import Output
from detector.core.boxes import ious
from detector.core.card import ModelCard
from detector.runtime.backends.base import Backend
from detector.runtime.postprocessing.tiling import tile_windows
from detector.runtime.postprocessing.tta import View
from detector.runtime.predictor import Predictor


class RectangleFinder(Backend):
    batch_size, channels_last = 1, False

    def __init__(self, fixed_size, sides=(6, 10_000)):
        self.fixed_size, self.sides = fixed_size, sides

    def run(self, canvases):
        stats = cv2.connectedComponentsWithStats((canvases[0, ..., 0] > 127).astype(np.uint8))[2][1:]
        rows = [
            (x + w / 2, y + h / 2, w, h, 0.9, 1)
            for x, y, w, h, _ in stats
            if self.sides[0] <= max(w, h) <= self.sides[1]
        ]
        return {"output0": Output(np.array(rows, np.float32).reshape(1, -1, 6))}


def finder(fixed=True):
    card = ModelCard(("white",), (320, 320), "letterbox", "yolo", target="yolov5")
    return Predictor(RectangleFinder((320, 320) if fixed else None), card)


def frame(size, boxes):
    pixels = np.zeros((*size, 3), np.uint8)
    for x1, y1, x2, y2 in boxes:
        pixels[y1:y2, x1:x2] = 255
    return pixels


def test_views_are_padded_to_yolov5s_sizes():
    placements = [View(scale).placement((640, 640), fixed_shape=False) for scale in (1, 0.83, 0.67)]
    assert [(each.content[0], each.canvas[0], each.top, each.left) for each in placements] == [
        (640, 640, 0, 0),
        (531, 544, 0, 0),
        (428, 448, 0, 0),
    ]


@pytest.mark.parametrize("fixed", [True, False])
@pytest.mark.parametrize(
    ("scale", "flip", "pixels"), [(1, "lr", 0), (1, "ud", 0), (0.83, "lr", 0.7), (0.67, "ud", 0.8)]
)
def test_a_view_maps_back_to_the_object(fixed, scale, flip, pixels):
    box = [30, 50, 110, 90]
    found = finder(fixed).predict(frame((200, 320), [box]), tta=True, tta_scales=[scale], tta_flips=[flip])
    np.testing.assert_allclose(found.boxes, [box], atol=pixels)


@given(st.tuples(st.integers(330, 3000), st.integers(10, 3000)), st.sampled_from([0.5, 0.77, 1]))
def test_tiles_cover_the_frame_and_stay_inside_it(size, scale):
    windows, covered = tile_windows(size, (160, 160), scale), np.zeros(size, bool)
    for left, top, right, bottom in windows:
        assert 0 <= left < right <= size[1] and 0 <= top < bottom <= size[0]
        covered[top:bottom, left:right] = True
    assert covered.all()


@given(st.integers(0, 1000))
def test_each_object_is_found_once_wherever_the_seams_fall(seed):
    random = np.random.default_rng(seed)
    corners = [np.add((x, y), random.integers(0, 150, 2)) for x in range(0, 1200, 400) for y in range(0, 800, 400)]
    boxes = np.array([(*corner, *(corner + random.integers(10, 240, 2))) for corner in corners])
    found = finder().predict(frame((800, 1200), boxes), tile=True, tile_scale=1)
    assert len(found) == len(boxes)
    assert ious(boxes.astype(float), found.boxes).max(axis=1).min() > 0.7


def test_pieces_are_joined_when_the_whole_view_misses_the_object():
    model, box = finder(), [100, 100, 700, 250]
    model.backend.sides = (100, 10_000)
    pixels = frame((320, 2400), [box])
    assert len(model.predict(pixels)) == 0
    assert model.predict(pixels, tile=True, tile_scale=1).boxes.tolist() == [box]

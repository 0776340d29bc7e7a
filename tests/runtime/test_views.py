"""TTA, tiling and streams, on a stand-in network that reports exactly where the white rectangles are."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageSequence

from detector.coding.decoding import Output
from detector.core.boxes import ious
from detector.core.card import ModelCard, PixelRange
from detector.core.errors import InputError
from detector.core.images import write_image
from detector.core.keys import ResultKeys
from detector.runtime.backends.base import Backend
from detector.runtime.options import PredictOptions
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


def finder(fixed=True, **card_fields):
    card = ModelCard(("white",), (320, 320), "letterbox", "yolo", target="yolov5", **card_fields)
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


class DoubleFinder(RectangleFinder):
    """Reports each rectangle twice, for each of two classes."""

    def run(self, canvases):
        rows = super().run(canvases)["output0"].stored.repeat(2, axis=1)
        return {"output0": Output(np.dstack([rows, rows[..., 5:]]))}


@pytest.mark.parametrize("views", [{"tile_scale": 1}, {"tta": True}])
@pytest.mark.parametrize("unmerged", ["a", "b"])
def test_each_class_keeps_its_own_method_across_tiles_and_views(views, unmerged):
    model = Predictor(DoubleFinder((320, 320)), ModelCard(("a", "b"), (320, 320), "letterbox", "yolo", target="yolov5"))
    pixels = frame((320, 560), [[260, 100, 300, 140]])  # whole in both tiles
    mixed = model.predict(pixels, merge={unmerged: "none"}, **views)
    for class_id, name in enumerate("ab"):
        alone = model.predict(pixels, merge="none" if name == unmerged else "nms", classes=name, **views)
        assert (len(alone) > 1) == (name == unmerged)
        np.testing.assert_allclose(mixed.boxes[mixed.class_ids == class_id], alone.boxes)


def dots(size):
    return [[x, y, x + 8, y + 8] for x in range(2, size[1] - 10, 12) for y in range(2, size[0] - 10, 12)]


@pytest.mark.parametrize(("size", "views"), [((320, 320), {"tta_scales": [1, 1]}), ((800, 1100), {"tile_scale": 1})])
def test_views_and_tiles_keep_every_object_of_a_dense_scene(size, views):
    boxes = dots(size)
    assert len(finder().predict(frame(size, boxes), max_detections=3 * len(boxes), **views)) == len(boxes)


def test_unmerged_boxes_are_capped_only_on_request():
    pixels = frame((320, 320), dots((320, 320)))
    assert [len(finder().predict(pixels, merge="none", max_detections=most)) for most in (None, 5)] == [676, 5]


@pytest.mark.parametrize(
    "options",
    [
        {"tta": False, "tta_scales": [1]},
        {"tta": False, "tta_flips": ["lr"] * 3},
        {"tile": False, "tile_scale": 1},
        {"eps": 0.2},
        {"min_coverage": 2},
        {"merge": "dbscan", "iou": 0.2},
    ],
)
def test_an_option_without_effect_is_refused(options):
    with pytest.raises(InputError, match=f"{list(options)[-1]}= has no effect"):
        finder().predict(frame((32, 32), []), **options)


def test_the_typed_keys_are_the_options():
    assert set(ResultKeys.__annotations__) == set(PredictOptions.__annotations__)


MOVING = [[10 * step, 20, 10 * step + 30, 60] for step in range(9)]


def test_a_generator_may_reuse_its_buffer():
    def frames(buffer):
        for box in MOVING:
            buffer[:] = frame((320, 320), [box])
            yield buffer

    assert [found.boxes[0].tolist() for found in finder().predict_all(frames(frame((320, 320), [])))] == MOVING


def test_the_pages_of_one_pil_image_each_get_their_own_boxes(tmp_path):
    first, *rest = (Image.fromarray(frame((320, 320), [box])) for box in MOVING)
    first.save(tmp_path / "pages.tif", save_all=True, append_images=rest)
    with Image.open(tmp_path / "pages.tif") as pages:
        assert [found.boxes[0].tolist() for found in finder().predict_all(ImageSequence.Iterator(pages))] == MOVING


def test_a_lone_image_is_a_list_of_one_and_a_stack_is_a_list(tmp_path):
    pixels, path = frame((320, 320), MOVING[:1]), tmp_path / "a.png"
    write_image(path, pixels)
    for lone in (pixels, pixels[..., 0], path, str(path), Image.fromarray(pixels)):
        assert [found.boxes.tolist() for found in finder().predict_all(lone)] == [MOVING[:1]]
    for stack in (np.stack([pixels] * 2), np.stack([pixels[..., 0]] * 2)):
        assert len(list(finder().predict_all(stack))) == 2


@pytest.mark.parametrize("tile", [False, True])
def test_deep_images_go_through_the_cards_range(tmp_path, tile):
    counts = np.full((320, 320), 7700, np.uint16)
    counts[20:60, 0:30], counts[100:200, 100:200] = 8000, 7880  # the second is warm, but below the range's middle
    cv2.imwrite(str(tmp_path / "a.tif"), counts)
    for image in (counts, counts.astype(float), tmp_path / "a.tif"):
        assert finder(pixel_range=PixelRange(7700, 8200)).predict(image, tile=tile).boxes.tolist() == MOVING[:1]

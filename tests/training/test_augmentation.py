import random
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from detector.core.boxes import intersections
from detector.core.errors import InputError
from detector.core.images import write_image
from detector.datasets.dataset import Sample
from detector.training.data.augmentation import ImageLabels, augment
from detector.training.data.cache import ImageCache
from detector.training.data.transform import transform_all
from detector.training.settings import Augmentation

GEOMETRY_ONLY = Augmentation(0.5, 0.5, 0.2, 0.1, 0.5, 0.5, hue=0, saturation=0, brightness=0, calm=0)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    pixels, path = np.zeros((120, 160, 3), np.uint8), tmp_path_factory.mktemp("one") / "white-box.png"
    pixels[30:70, 20:100] = 255
    write_image(path, pixels)
    return [
        Sample(
            path,
            120,
            160,
            np.array([[20, 30, 100, 70]], np.float32),
            np.zeros(1, np.int64),
            np.zeros(1, bool),
        )
    ] * 4


@given(seed=st.integers(0, 10_000), tiled=st.booleans(), rotate_90=st.sampled_from([0, 1]))
def test_boxes_follow_their_pixels(samples, seed, tiled, rotate_90):
    images, settings = ImageCache(samples, [(120, 160)] * 4, budget=0), replace(GEOMETRY_ONLY, rotate_90=rotate_90)
    pixels, labels = augment(images, 0, (96, 128), settings, np.random.default_rng(seed), tiled)
    in_boxes = np.zeros((96, 128), np.uint8)
    for x1, y1, x2, y2 in labels.boxes.round().astype(int):
        in_boxes[y1:y2, x1:x2] = 1
    disagreement = (in_boxes != (pixels[..., 0] > 127)).astype(np.uint8)
    assert not cv2.erode(disagreement, np.ones((2, 2)), borderValue=0).any()  # nowhere by more than a pixel


@given(seed=st.integers(0, 10_000))
def test_a_rotated_box_stays_tight_round_an_oval_object(samples, seed):
    images = ImageCache([replace(samples[0], boxes=np.array([[50, 50, 110, 80]], np.float32))], [(120, 160)], 10**6)
    images[0][:] = cv2.ellipse(np.zeros((120, 160, 3), np.uint8), ((79.5, 64.5), (59, 29), 0), (255, 255, 255), -1)
    settings = replace(GEOMETRY_ONLY, mosaic=0, scale=0.1, rotate=180)
    pixels, labels = augment(images, 0, (256, 256), settings, np.random.default_rng(seed), tiled=False)
    left, top, width, height = cv2.boundingRect((pixels[..., 0] > 127).astype(np.uint8))
    np.testing.assert_allclose(labels.boxes[0], [left, top, left + width, top + height], atol=2)


def test_each_tile_of_a_mosaic_says_what_its_image_does_not_label(samples):
    mixed = [replace(samples[0], class_ids=np.array([i]), labelled=(True, i > 0, i > 1)) for i in range(3)]
    images, seen = ImageCache(mixed, [(120, 160)] * 3, budget=0), set()
    for seed in range(5):
        settings, random = replace(GEOMETRY_ONLY, mosaic=1), np.random.default_rng(seed)
        drawn = augment(images, 0, (96, 128), settings, random, tiled=False)
        [(_, labels)] = transform_all(lambda *same: same, [drawn], seed)
        regions = labels.class_ids >= 3
        for box, class_id in zip(labels.boxes[~regions], labels.class_ids[~regions], strict=True):
            within = intersections(box[None], labels.boxes[regions])[0] > 0
            unlabelled = images.unlabelled[labels.class_ids[regions][within] - 3].any(axis=0)
            assert tuple(~unlabelled) == mixed[class_id].labelled and labels.ignored[regions].all()
            seen.add(class_id)
    assert seen == {0, 1, 2}


LABELLED = (
    np.zeros((20, 30, 3), np.uint8),
    ImageLabels(np.array([[1, 2, 9, 8]] * 3, np.float32), np.array([0, 2, -1]), np.array([False, True, True])),
)


def test_a_transform_may_move_and_drop_boxes_and_ignore_regions_stay_so():
    def shift(image, boxes, class_ids):
        assert (class_ids < 0).tolist() == [False, True, True]
        return image + 1, boxes + np.array([[25], [2], [0]]) * (1, 0, 1, 0), class_ids

    ((image, labels),) = transform_all(shift, [LABELLED], seed=0)
    assert (image == 1).all() and labels.boxes[:2].tolist() == [[26, 2, 30, 8], [3, 2, 11, 8]]
    assert labels.class_ids.tolist() == [0, 2, -1] and labels.ignored.tolist() == [False, True, True]
    assert transform_all(lambda image, *_: (image, [], []), [LABELLED], seed=0)[0][1].boxes.shape == (0, 4)


def test_a_transform_draws_by_the_seed_and_leaves_the_global_generators_alone():
    def noise(image, boxes, class_ids):
        return image + random.randrange(100) + np.random.randint(100), boxes, class_ids

    before = random.getstate()
    first, again, other = (transform_all(noise, [LABELLED], seed)[0][0].max() for seed in (1, 1, 2))
    assert first == again != other and random.getstate() == before


@pytest.mark.parametrize(
    "transform",
    [
        lambda image, boxes, ids: image,
        lambda image, boxes, ids: (image / 255, boxes, ids),
        lambda image, boxes, ids: (image[:10], boxes, ids),
        lambda image, boxes, ids: (image, boxes[:1], ids),
        lambda image, boxes, ids: (image, boxes[:, [2, 1, 0, 3]], ids),
        lambda image, boxes, ids: (image, boxes / 30, ids),
    ],
)
def test_a_transform_that_returns_something_else_is_refused(transform):
    with pytest.raises(InputError, match="transform= must return"):
        transform_all(transform, [LABELLED], seed=0)


def test_the_cache_keeps_to_its_budget_and_changes_no_pixel(samples):
    images = ImageCache(samples, [(60, 80)] * 4, budget=30_000)
    images.fill()
    assert images.bytes == 2 * 60 * 80 * 3
    np.testing.assert_array_equal(images[0], images[3])


def test_a_corrupt_image_is_named_before_training(samples, tmp_path):
    (tmp_path / "broken.png").write_bytes(samples[0].path.read_bytes()[:80])
    broken = Sample(tmp_path / "broken.png", 120, 160, samples[0].boxes, samples[0].class_ids, samples[0].ignored)
    with pytest.raises(InputError, match=r"broken\.png"):
        ImageCache([*samples, broken], [(60, 80)] * 5, budget=0).fill()

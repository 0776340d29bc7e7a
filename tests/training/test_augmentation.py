import cv2
import numpy as np
import pytest
from detector.training.augmentation import augment
from detector.training.cache import ImageCache
from hypothesis import given
from hypothesis import strategies as st

from detector.core.errors import InputError
from detector.core.images import write_image
from detector.datasets.dataset import Sample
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


@given(seed=st.integers(0, 10_000), tiled=st.booleans())
def test_boxes_follow_their_pixels(samples, seed, tiled):
    images = ImageCache(samples, [(120, 160)] * 4, budget=0)
    pixels, labels = augment(images, 0, (96, 128), GEOMETRY_ONLY, np.random.default_rng(seed), tiled)
    in_boxes = np.zeros((96, 128), np.uint8)
    for x1, y1, x2, y2 in labels.boxes.round().astype(int):
        in_boxes[y1:y2, x1:x2] = 1
    disagreement = (in_boxes != (pixels[..., 0] > 127)).astype(np.uint8)
    assert not cv2.erode(disagreement, np.ones((2, 2)), borderValue=0).any()  # nowhere by more than a pixel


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

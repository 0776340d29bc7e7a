import pytest

from detector.core.card import ModelCard
from detector.training.input_size import fit_image_size, size_advice
from tests.support import sample


def frames(size, side):
    return [sample([[0, 0, side, side]], [0], size=size)] * 10


@pytest.mark.parametrize(
    ("size", "side", "expected"),
    [
        ((720, 1280), 32, (384, 640)),  # halved, the objects are 16 px
        ((1000, 1000), 300, (256, 256)),
        ((2160, 3840), 12, (576, 1024)),
        ((120, 160), 4, (128, 160)),  # enlarging adds no detail
    ],
)
def test_the_size_follows_the_objects_and_the_images(size, side, expected):
    assert fit_image_size(frames(size, side)) == expected


def test_objects_that_are_too_small_get_advice():
    card = ModelCard(("a",), (320, 320), "letterbox", "yolo")
    assert "image_size=auto, which gives 1024×576, or tile=true" in size_advice(frames((720, 1280), 20), card)
    assert size_advice(frames((720, 1280), 40), card) is None

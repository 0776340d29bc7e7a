import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, labelme_json, notes_of, objects_in


def one_image(*shapes):
    return {"a.jpg": None, "a.json": {"shapes": [{"label": "cat"} | shape for shape in shapes]}}


@pytest.mark.parametrize(
    "shapes",
    [
        [{"shape_type": "rectangle", "points": [[50, 60], [10, 20]]}],
        [{"shape_type": "rectangle", "points": [[10, 20], [50, 20], [50, 60], [10, 60]]}],
        [{"shape_type": "circle", "points": [[30, 40], [42, 56]]}],
        [{"points": [[10, 30], [50, 20], [20, 60]]}],
        [
            {"points": [[10, 20], [12, 30], [15, 25]], "group_id": 0},
            {"points": [[50, 60], [40, 50], [45, 45]], "group_id": 0},
        ],
    ],
)
def test_shapes_give_the_box_around_them(read, shapes):
    assert objects_in(read(one_image(*shapes))) == {"train": {"a": [("cat", CORNERS)]}}


def test_ignore_regions_and_shapes_without_area(read):
    content = labelme_json([("cat", CORNERS), ("__ignore__", CORNERS)])
    content["shapes"].append({"label": "nose", "shape_type": "point", "points": [[3, 4]]})
    dataset = read({"a.jpg": None, "a.json": content})
    assert objects_in(dataset)["train"]["a"] == [("cat", CORNERS), ("ignore all", CORNERS)]
    assert "shape 3 (point)" in notes_of(dataset)


def test_a_bad_shape_is_named(read):
    with pytest.raises(InputError, match=r"a\.json, shape 2: 'points' is missing"):
        read(one_image({"points": [[1, 2], [3, 4]]}, {}))

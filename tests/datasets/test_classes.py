import pytest

from detector.core.errors import InputError
from detector.datasets.classes import match_classes, match_names
from tests.datasets.writers import CORNERS, kitti_text, notes_of, objects_in

FILES = {"a.jpg": None, "a.txt": kitti_text([(name, CORNERS) for name in ["Car", "Tram", "Van", "DontCare"]])}


def names_of_boxes(dataset):
    return [name for name, _ in objects_in(dataset)["train"]["a"]]


@pytest.mark.parametrize(
    ("names", "others", "expected"),
    [
        (["dog", "CAFÉ", "owl"], ["cafe\u0301", "dog"], [1, 0, None]),
        (["K", "k"], ["k", "K"], [1, 0]),
        (["K", "k"], ["k"], [None, 0]),
        (["Cat"], ["cat", "CAT"], [None]),
        (["Cat", "CAT"], ["cat"], [None, None]),
    ],
)
def test_matching_names(names, others, expected):
    assert match_names(names, others) == expected


def test_matching_a_model(read):
    dataset = match_classes(read(FILES), ["person", "van", "car"])
    assert dataset.splits["train"][0].class_ids.tolist() == [2, 1, -1]
    assert "Tram" in notes_of(dataset)
    with pytest.raises(InputError, match="rename_classes="):
        match_classes(dataset, ["fish"])


@pytest.mark.parametrize(
    ("options", "class_names", "boxes"),
    [
        ({"keep": ("van", "Car")}, ("Van", "Car"), ["Car", "Van"]),
        ({"drop": ("Tram",)}, ("Car", "Van"), ["Car", "Van"]),
        ({"rename": {"Van": "Car"}, "keep": ("Car",)}, ("Car",), ["Car", "Car"]),
        ({"rename": {"Van": "auto", "Car": "auto"}, "drop": ("Van",)}, ("auto", "Tram"), ["auto", "Tram"]),
        ({"rename": {"Van": "Car", "Car": "Van"}}, ("Van", "Tram", "Car"), ["Van", "Tram", "Car"]),
    ],
)
def test_keeping_dropping_and_renaming(read, options, class_names, boxes):
    dataset = read(FILES, **options)
    assert (dataset.class_names, names_of_boxes(dataset)) == (class_names, [*boxes, "ignore all"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"keep": ("Cars",)}, "Did you mean 'Car'"),
        ({"rename": {"Bus": "Car"}}, "rename_classes="),
        ({"keep": ()}, "leave none"),
    ],
)
def test_a_bad_choice_is_refused(read, options, cause):
    with pytest.raises(InputError, match=cause):
        read(FILES, **options)

import json

import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, images_in, jpeg, objects_in

BOX = [3, 0.3, 0.5, 0.4, 0.5]


def lines(*images):
    records = [{"type": "dataset", "class_names": {"3": "cat", "0": "dog"}}, *images]
    return {"pets.ndjson": "\n".join(["Pets, version 2", *map(json.dumps, records)])}


@pytest.mark.parametrize(
    "annotations",
    [
        {"boxes": [BOX]},
        {"segments": [[3, 0.1, 0.25, 0.5, 0.3, 0.2, 0.75]], "boxes": []},
        {"obb": [[3, 0.3, 0.25, 0.5, 0.5, 0.3, 0.75, 0.1, 0.5]]},
        {"pose": [[*BOX, 0.9, 0.9, 2]]},
    ],
)
def test_shapes(read, annotations):
    dataset = read(lines({"file": "a.jpg", "annotations": annotations}) | {"a.jpg": None}, "pets.ndjson")
    assert objects_in(dataset) == {"train": {"a": [("cat", CORNERS)]}}
    assert (dataset.class_names, dataset.stated_ids) == (("dog", "cat"), {"dog": 0, "cat": 3})


def test_each_split_may_have_an_image_of_one_name(read):
    images = [{"file": "1.jpg", "split": split, "annotations": {"boxes": [BOX]}} for split in ("valid", "train")]
    dataset = read(lines(*images) | {"images/train/1.jpg": None, "images/val/1.jpg": jpeg(shade=9)})
    assert images_in(dataset) == {"train": ["images/train/1.jpg"], "val": ["images/val/1.jpg"]}


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (lines({"file": "a.jpg", "url": "https://files.example/a.jpg"}), "downloads nothing"),
        (
            lines({"file": "a.jpg", "annotations": {"classification": [0]}}) | {"a.jpg": None},
            "line 3: .*classification",
        ),
        ({"pets.ndjson": '{"file": "a.jpg"}', "a.jpg": None}, "class_names"),
    ],
)
def test_refusals(read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(files, "pets.ndjson")

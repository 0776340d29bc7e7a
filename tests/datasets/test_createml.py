import pytest

from tests.datasets.writers import CORNERS, createml_json, objects_in

CAT = [("cat", CORNERS)]


def test_a_file_for_each_image_as_labelimg_saves_them(read):
    files = {f"{stem}.json": createml_json({f"{stem}.jpg": CAT}) for stem in ("a", "test", "deleted")}
    dataset = read(files | {"a.jpg": None, "test.jpg": None, "b.jpg": None, "b.json": createml_json({"b.jpg": []})})
    assert (dataset.format, objects_in(dataset)) == ("createml", {"train": {"a": CAT, "b": [], "test": CAT}})


@pytest.mark.parametrize("at", ["", "annotations.json"])
def test_apples_own_keys(read, at):
    (image,) = createml_json({"a.jpg": CAT})
    labels = [{"imagefilename": "a.jpg", "annotation": image["annotations"]}]
    assert objects_in(read({"a.jpg": None, "annotations.json": labels}, at)) == {"train": {"a": CAT}}


def test_a_corner_in_place_of_the_centre(read):
    box = {"label": "cat", "coordinates": {"x": 10, "y": 20, "width": 40, "height": 40}}
    dataset = read({"a.jpg": None, "all.json": [{"image": "a.jpg", "annotations": [box]}]}, box_format="xywh")
    assert objects_in(dataset) == {"train": {"a": CAT}}

import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, coco_json, images_in, notes_of, objects_in

CAT = [("cat", CORNERS)]


def one_image(**changes):
    content = coco_json({"a.jpg": CAT})
    content["annotations"][0] |= changes
    return {"a.jpg": None, "labels.json": content}


COCO_2017 = {
    "train2017/1.jpg": None,
    "val2017/1.jpg": None,
    "annotations/instances_train2017.json": coco_json({"1.jpg": CAT}),
    "annotations/instances_val2017.json": coco_json({"1.jpg": CAT}),
    "annotations/person_keypoints_val2017.json": coco_json({"1.jpg": CAT}),
    "annotations/captions_val2017.json": {"images": [{"file_name": "1.jpg"}], "annotations": []},
}


def test_the_2017_layout(read):
    dataset = read(COCO_2017)
    assert (images_in(dataset), dataset.notes) == (
        {"train": ["train2017/1.jpg"], "val": ["val2017/1.jpg"]},
        [],
    )


def test_a_split_damaged_beyond_recognition_is_not_overlooked(read):
    with pytest.raises(InputError, match=r"instances_val2017\.json is not valid JSON"):
        read(COCO_2017 | {"annotations/instances_val2017.json": ""})


def test_a_test_split_whose_labels_are_withheld_is_left_out(read):
    dataset = read(COCO_2017 | {"annotations/instances_test2017.json": {"images": [{"file_name": "1.jpg"}]}})
    assert list(dataset.splits) == ["train", "val"]
    assert "has no annotations" in notes_of(dataset)


def test_one_file_of_it(read):
    assert images_in(read(COCO_2017, "annotations/instances_val2017.json")) == {"val": ["val2017/1.jpg"]}


def test_roboflows_parent_category_is_no_class(read):
    content = coco_json({"a.jpg": CAT}, ["pets", "cat", "dog"])
    for category, parent in zip(content["categories"], ["none", "pets", "pets"], strict=True):
        category["supercategory"] = parent
    files = {"train/_annotations.coco.json": content, "valid/_annotations.coco.json": content}
    dataset = read(files | {"train/a.jpg": None, "valid/a.jpg": None})
    assert dataset.class_names == ("cat", "dog")
    assert images_in(dataset) == {"train": ["train/a.jpg"], "val": ["valid/a.jpg"]}


def test_classes_are_matched_across_splits_by_name(read):
    files = {
        "train.json": coco_json({"a.jpg": CAT}, ["cat", "dog"]),
        "eval.json": coco_json({"b.jpg": CAT}, ["owl", "cat"]),
    }
    dataset = read(
        files | {"all.json": coco_json({"a.jpg": CAT, "b.jpg": CAT}), "images/a.jpg": None, "images/b.jpg": None}
    )
    assert dataset.class_names == ("cat", "dog", "owl")
    assert objects_in(dataset) == {"train": {"a": CAT}, "val": {"b": CAT}}
    assert "all.json" in notes_of(dataset)


def test_stale_missing_and_unlisted_images(read):
    content = coco_json({"D:\\work\\images\\a.jpg": CAT, "gone.jpg": CAT})
    dataset = read({"result.json": content, "images/a.jpg": None, "images/unlisted.jpg": None})
    assert objects_in(dataset) == {"train": {"a": CAT}}
    assert all(name in notes_of(dataset) for name in ["D:/work/images in result.json is", "gone.jpg", "unlisted.jpg"])


@pytest.mark.parametrize(
    "changes",
    [
        {"image_id": "0", "category_id": 2.0},
        {"bbox": ["10", "20.0", 4e1, 40], "iscrowd": "0"},
        {"bbox": [], "segmentation": [[10, 20, 30, 30, 20, 40], [50, 60, 40, 40, 45, 45]]},
    ],
)
def test_other_spellings(read, changes):
    assert objects_in(read(one_image(**changes))) == {"train": {"a": CAT}}


def test_crowds_and_areas(read):
    files = one_image(iscrowd=1, area=321)
    files["labels.json"]["annotations"] += coco_json({"a.jpg": CAT})["annotations"]
    (sample,) = read(files).splits["train"]
    assert (sample.ignored.tolist(), sample.areas.tolist()) == ([True, False], [321, 1600])


def test_an_image_listed_twice_keeps_all_its_boxes(read):
    content = coco_json({"a.jpg": CAT, "./a.jpg": [("cat", [1, 2, 3, 4])]})
    assert objects_in(read({"a.jpg": None, "x.json": content}))["train"]["a"] == [*CAT, ("cat", [1, 2, 3, 4])]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"category_id": 9}, "category_id 9 is not among"),
        ({"bbox": [1, 2, 3]}, "four numbers"),
        ({"bbox": [1, 2, 3, float("nan")]}, "NaN"),
        ({"bbox": [0.1, 0.2, 0.3, 0.4]}, "look like fractions"),
    ],
)
def test_a_bad_annotation_is_named(read, changes, cause):
    with pytest.raises(InputError, match=rf"labels\.json, annotation 1: .*{cause}"):
        read(one_image(**changes))


@pytest.mark.parametrize(
    ("key", "other"), [("images", {"id": 0, "file_name": "b.jpg"}), ("categories", {"id": 2, "name": "b"})]
)
def test_an_id_used_twice_is_refused(read, key, other):
    files = one_image()
    files["labels.json"][key].append(other)
    with pytest.raises(InputError, match="already that of another"):
        read(files)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"labels_v2.json": coco_json({"a.jpg": CAT})}, "label the same images. Point data="),
        ({"labels.json": coco_json({"b.jpg": CAT})}, "none of its images"),
        ({"labels.json": '{"images": [\n{"file_name": "a'}, "not valid JSON.*line 2"),
        ({"labels.json": '{"images": [], "annotations": ' + "[" * 100_000}, "nested too deeply"),
    ],
)
def test_a_bad_file_is_named(read, files, cause):
    with pytest.raises(InputError, match=cause):
        read(one_image() | files)

"""What is the same for every format: recognising it, pairing files, and holding boxes against images."""

import gc

import cv2
import numpy as np
import pytest

from detector.core.errors import InputError
from detector.core.images import read_image
from detector.datasets.reading import NoLabelsError
from detector.datasets.validation.fingerprints import fingerprints
from tests.datasets.writers import CORNERS, ROW, coco_json, images_in, jpeg, notes_of, objects_in, voc_xml

CAT = [("cat", CORNERS)]


def test_two_formats_in_one_folder_need_the_key(read):
    files = {"a.jpg": None, "a.xml": voc_xml(), "a.txt": ROW}
    with pytest.raises(InputError, match=r"as yolo \(a.txt\) or as voc \(a.xml\).*data_format="):
        read(files)
    assert [read(files, format=name).class_names for name in ("VOC", "yolo")] == [("cat",), ("0",)]


@pytest.mark.parametrize(
    ("files", "arguments", "error", "cause"),
    [
        ({}, {"at": "nowhere"}, InputError, "does not exist"),
        ({}, {}, InputError, "no images"),
        ({"set.tar": "PK"}, {"at": "set.tar"}, InputError, "unpacked"),
        ({"a.jpg": None}, {"format": "cocoa"}, InputError, "Did you mean 'coco'"),
        ({"a.jpg": None}, {}, NoLabelsError, "no labels"),
        ({"a.jpg": None, "boxes.csv": "a.jpg,1,2,3"}, {}, NoLabelsError, "boxes.csv"),
        (
            {"images/a.jpg": None, "labels/a.txt": ROW},
            {"at": "images"},
            NoLabelsError,
            "folder that holds both",
        ),
        ({"a.jpg": None, "a.xml": voc_xml([])}, {}, InputError, "not one box"),
        ({"a.jpg": b"<html>", "a.xml": voc_xml()}, {}, InputError, r"a\.jpg: it is corrupt"),
        ({"a.jpg": None, "a.png": None, "a.txt": ROW}, {}, InputError, "could belong to"),
        ({"x/a.jpg": None, "y/a.jpg": jpeg(shade=9), "labels/a.txt": ROW}, {}, InputError, "could belong to"),
        ({"a.jpg": None, "a.txt": ROW, "labels/a.txt": ROW * 2}, {}, InputError, "both label"),
        (
            {"a.jpg": None, "a.txt": "0 9 9 9 9\n" * 12},
            {},
            InputError,
            "line 5: .*\n.* 7 more. `detector check`",
        ),
    ],
)
def test_refusals(read, files, arguments, error, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read(files, **arguments)
    assert raised.type is error
    assert gc.isenabled()


def test_our_own_output_inside_a_dataset_is_not_part_of_it(read):
    output = {"runs/check-2/annotations.json": coco_json({"a.jpg": CAT}), "runs/check-2/previews.jpg": None}
    assert read({"a.jpg": None, "a.xml": voc_xml()} | output).notes == []


def test_a_missing_image_is_not_replaced_by_its_namesake(read):
    files = {"train/1.jpg": None, "train/2.jpg": None, "val/1.jpg": jpeg(shade=9)}
    dataset = read(files | {"annotations/val.json": coco_json({"1.jpg": CAT, "2.jpg": CAT})})
    assert images_in(dataset) == {"val": ["val/1.jpg"]}
    assert "2.jpg in" in notes_of(dataset)


@pytest.mark.parametrize(
    ("image", "label"), [("{}/images", "{}/labels"), ("frames/{}", "boxes/{}"), ("{}/rgb", "{}/boxes")]
)
def test_series_that_repeat_names_keep_their_own_labels(read, image, label):
    files = {}
    for shade, video in enumerate(["north", "south", "west"]):
        files[f"{image.format(video)}/1.jpg"] = jpeg(shade=9 * shade)
        files[f"{label.format(video)}/1.xml"] = voc_xml([(video, CORNERS)])
    dataset = read(files)
    assert [sample.class_ids.tolist() for sample in dataset.splits["train"]] == [[0], [1], [2]]


@pytest.mark.parametrize(
    "names",
    [
        ["images/train/a.jpg", "images/val/b.jpg", "xml/a.xml", "xml/b.xml"],
        ["images/a.jpg", "images/b.jpg", "xml/train/a.xml", "xml/val/b.xml"],
        [
            "obj_train_data/a.jpg",
            "obj_Validation_data/b.jpg",
            "obj_train_data/a.jpg.xml",
            "obj_Validation_data/B.XML",
        ],
    ],
)
def test_either_folder_may_name_the_split(read, names):
    dataset = read({name: voc_xml() if name.lower().endswith("xml") else None for name in names})
    assert objects_in(dataset) == {"train": {"a": CAT}, "val": {"b": CAT}}


def test_labels_in_the_expected_place_win_over_an_old_copy(read):
    dataset = read({"images/a.jpg": None, "labels/a.xml": voc_xml(), "backup/a.xml": voc_xml([("dog", CORNERS)])})
    assert dataset.class_names == ("cat",)
    assert "backup" in notes_of(dataset)


def test_boxes_are_clipped_or_dropped_and_counted(read):
    boxes = [[-5, 70, 20, 90], [5, 5, 5, 9], [9, 5, 5, 9], [100, 5, 120, 9], CORNERS]
    dataset = read({"a.jpg": None, "a.xml": voc_xml([("cat", box) for box in boxes])})
    assert objects_in(dataset)["train"]["a"] == [("cat", [0, 70, 20, 80]), ("cat", [5, 5, 9, 9]), *CAT]
    assert [note.partition(":")[0] for note in dataset.notes] == [
        "Boxes of no size, dropped (1)",
        "Boxes outside their image, dropped (1)",
        "Boxes with reversed corners, put in order (1)",
        "Boxes that overhang their image, clipped (1)",
    ]
    (sample,) = dataset.splits["train"]
    assert (sample.boxes.dtype, sample.class_ids.dtype, sample.ignored.dtype) == (np.float32, np.int64, bool)


@pytest.mark.parametrize(
    ("stated", "expected", "note"),
    [
        ((0, 0), CAT, ""),
        ((8, 10), CAT, "not used"),
        ((100, 80), None, "another shape"),
    ],
)
def test_a_stated_size_that_is_not_the_images(read, stated, expected, note):
    dataset = read({"a.jpg": None, "a.xml": voc_xml(CAT, *stated), "b.jpg": None, "b.xml": voc_xml()})
    assert objects_in(dataset)["train"].get("a") == expected
    assert note in notes_of(dataset)


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_on_stored_pixels_turn_with_the_photo(read, orientation):
    stored = np.zeros((80, 100), np.uint8)
    stored[8:24, 16:48] = 255
    start_and_exif = jpeg(orientation=orientation).partition(b"\xff\xdb")[0]
    photo = start_and_exif + cv2.imencode(".jpg", stored)[1].tobytes()[2:]
    (sample,) = read({"a.jpg": photo, "a.xml": voc_xml([("cat", [16, 8, 48, 24])])}).splits["train"]
    x, y, width, height = cv2.boundingRect((read_image(sample.path)[..., 0] > 127).astype(np.uint8))
    assert (sample.height, sample.width, sample.boxes.tolist()) == (100, 80, [[x, y, x + width, y + height]])


def test_classes_that_differ_in_case_are_reported_not_merged(read):
    dataset = read({"a.jpg": None, "a.xml": voc_xml([("K", CORNERS), ("k", CORNERS)])})
    assert dataset.class_names == ("K", "k")
    assert "rename_classes=" in notes_of(dataset)


@pytest.mark.parametrize("content", [jpeg()[:-25], b"<html>"], ids=["truncated", "no image"])
def test_a_key_leaves_out_unreadable_images(read, content):
    files = {"a.jpg": None, "a.txt": ROW, "b.jpg": content, "b.txt": ROW}
    with pytest.raises(InputError, match=r"b\.jpg.*unreadable_images=skip"):
        fingerprints(read(files).samples)
    dataset = read(files, unreadable_images="skip")
    assert images_in(dataset) == {"train": ["a.jpg"]} and "b.jpg" in notes_of(dataset)


@pytest.mark.parametrize(
    ("files", "found", "nearest"),
    [
        ({"ann/a.jpg.json": '{"objects": []}'}, r'1 image, 1 \.json file.*`\{"objects": \[\]\}`', "is LabelMe"),
        ({"via.json": '{"a.jpg": {"regions": []}}', "README.txt": "Pets " * 50}, "via.json starts with", "is COCO"),
        ({"labelTxt/a.txt": "1 2 3 4 5 6 7 8 plane 0"}, "starts with `1 2 3 4 5 6 7 8 plane 0`", "is YOLO"),
        ({"train.tfrecord": b"\x01\x02"}, "train.tfrecord is not a text file", "is CSV"),
        ({"masks/a.png": None}, "2 images in 2 folders.*masks", "is COCO"),
        ({"labels.tar.gz": b"\x01"}, "labels.tar.gz", "unpack it"),
    ],
)
def test_a_layout_that_cannot_be_read_is_described(read, files, found, nearest):
    with pytest.raises(InputError, match=f"{found}.*{nearest}"):
        read({"images/a.jpg": None} | files)

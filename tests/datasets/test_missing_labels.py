"""Images with no labels, in every format."""

import pytest

from detector.core.errors import InputError
from detector.datasets.reading import FORMATS
from tests.datasets.writers import CORNERS, ROW, coco_json, files_of, images_in, notes_of, voc_xml

every_format = pytest.mark.parametrize("format_name", FORMATS)
# Label Studio and NDJSON list every finished image, backgrounds too, so there is no doubt about the others.
doubtful_formats = pytest.mark.parametrize("format_name", sorted(FORMATS.keys() - {"label_studio", "ndjson"}))
CAT = [("cat", CORNERS)]


def partly_labelled(format_name, unlabelled, split="train"):
    labelled = {"train": {f"t{i}": CAT for i in range(27)}, "val": {"v0": CAT, "v1": CAT}}
    return files_of(format_name, labelled) | {f"{split}/images/new{i}.jpg": None for i in range(unlabelled)}


def counts(dataset):
    return {split: len(samples) for split, samples in dataset.splits.items()}


@doubtful_formats
def test_many_stop_the_run_until_the_key_says_what_they_are(read, format_name):
    files = partly_labelled(format_name, 4)
    with pytest.raises(InputError, match=r"4 of the 31 .*new0\.jpg.*missing_labels=background.*missing_labels=skip"):
        read(files)
    assert counts(read(files, missing_labels="skip")) == {"train": 27, "val": 2}
    dataset = read(files, missing_labels="background")
    assert counts(dataset) == {"train": 31, "val": 2}
    assert sum(len(sample.boxes) for sample in dataset.splits["train"]) == 27


@every_format
def test_a_few_are_what_is_usual_for_the_format(read, format_name):
    assert counts(read(partly_labelled(format_name, 3)))["train"] == (30 if format_name == "yolo" else 27)


@doubtful_formats
def test_each_split_is_judged_alone(read, format_name):
    files = partly_labelled(format_name, 2, "val")
    with pytest.raises(InputError, match="2 of the 4 images in the val split"):
        read(files)
    assert counts(read(files, missing_labels="background")) == {"train": 27, "val": 4}


def test_empty_label_files_are_not_missing(read):
    empty = {f"{i}.{suffix}": content for i in range(5) for suffix, content in [("jpg", None), ("txt", "")]}
    assert counts(read({"a.jpg": None, "a.txt": ROW} | empty, missing_labels="skip")) == {"train": 6}


def test_a_folder_of_backgrounds_joins_but_masks_and_a_withheld_split_do_not(read):
    files = {"images/a.jpg": None, "labels/a.xml": voc_xml(), "empty/b.jpg": None, "masks/a.png": None}
    files["test/c.jpg"] = None
    assert images_in(read(files)) == {"train": ["images/a.jpg"]}
    assert images_in(read(files, missing_labels="background")) == {"train": ["empty/b.jpg", "images/a.jpg"]}


def test_one_index_file_may_label_part_of_a_folder(read):
    files = {f"images/{i}.jpg": None for i in range(9)} | {"val.json": coco_json({"images/0.jpg": CAT})}
    assert counts(read(files, "val.json")) == {"val": 1}


def test_pictures_that_cannot_be_read_are_named(read):
    dataset = read({"a.jpg": None, "a.txt": ROW, "a.NEF": b"raw", "b.NEF": b"raw"})
    assert "cannot be read" in notes_of(dataset) and "b.NEF" in notes_of(dataset) and "a.NEF" not in notes_of(dataset)

from dataclasses import replace
from pathlib import Path

import pytest

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset
from detector.datasets.reading import read_dataset
from detector.datasets.splits import choose_split, split_named, splits_of_files, splits_of_folders
from tests.datasets.writers import ROW, images_in, write_tree
from tests.support import sample


def dataset_of(**counts):
    return Dataset(Path("set"), "yolo", ("cat",), {split: [sample([], [])] * count for split, count in counts.items()})


@pytest.mark.parametrize(
    ("path", "split"),
    [
        ("Validation/images", "val"),
        ("instances_val2017", "val"),
        ("TrainImages", "train"),
        ("val/train", "val"),
        ("train/test_tubes", "train"),
        ("train_val", None),
        ("contest/interval", None),
    ],
)
def test_split_names(path, split):
    assert split_named(path.split("/")) == split


@pytest.mark.parametrize(
    "splits",
    [
        {"test_tube": None, "beaker": None},
        {"pregnancy test": None, "TestStrip": None, "bullet_train": None, "training-wheels": None},
        {"train": "train", "test_tube": None, "bus": None},
        {"images/valid_ticket": None, "images/forged_ticket": None},
        {"train2017/test_tube": "train", "train2017/beaker": "train", "val2014/train": "val"},
        {"obj_train_data": "train", "obj_Validation_data": "val", "backup": None},
        {
            "VisDrone2019-DET-train": "train",
            "VisDrone2019-DET-val": "val",
            "VisDrone2019-DET-test-dev": "test",
            "x": None,
        },
        {"train_cats": "train", "test_cats": "test", "test_tube": None},
        {"train": "train", "val_night": "val"},
        {"train": "train", "valid": "val", "test_hard": "test", "extra": None},
        {"images": None, "hard_val": "val"},
    ],
)
def test_a_folder_is_a_split_only_if_it_could_be_nothing_else(splits):
    assert splits_of_folders({Path("my_test", name) for name in splits}) == {
        Path("my_test", name): split for name, split in splits.items()
    }


@pytest.mark.parametrize(
    "splits",
    [
        {"test_tube.json": None, "beaker.json": None},
        {"test_tube.json": None},
        {"helmets_test.json": "test"},
        {"instances_train2017.json": "train", "instances_val2017.json": "val"},
        {"train/_annotations.coco.json": "train", "valid/_annotations.coco.json": "val"},
    ],
)
def test_so_is_an_annotation_file(splits):
    assert list(splits_of_files(list(map(Path, splits))).values()) == list(splits.values())


@pytest.mark.parametrize("classes", [("test_tube", "beaker"), ("train", "test_tube"), ("valid", "invalid")])
def test_class_folders_are_all_for_training(tmp_path, classes):
    files = {"classes.txt": "\n".join(classes)}
    for index, name in enumerate(classes):
        files |= {f"{name}/{index}.jpg": None, f"{name}/{index}.txt": f"{index}{ROW[1:]}"}
    assert images_in(read_dataset(write_tree(tmp_path, files))).keys() == {"train"}


def test_choosing_a_split():
    dataset = dataset_of(train=3, val=2)
    assert (
        len(choose_split(dataset, "Validation")) == len(choose_split(replace(dataset, val_is_test=True), "test")) == 2
    )
    assert len(choose_split(dataset_of(train=3), "val")) == 3
    with pytest.raises(InputError, match=r"no split 'test'.*train, val"):
        choose_split(dataset, "test")

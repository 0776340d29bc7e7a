from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.splits import choose_split, split_named, with_validation
from tests.datasets.writers import images_in


def dataset_of(root="set", backgrounds=0, **counts):
    def sample(split, index):
        boxes = int(index >= backgrounds)
        return Sample(
            Path(root, f"{split}{index}.jpg"),
            9,
            9,
            np.ones((boxes, 4)),
            np.zeros(boxes, int),
            np.zeros(boxes, bool),
        )

    return Dataset(
        Path(root),
        "yolo",
        ("cat",),
        {split: [sample(split, i) for i in range(n)] for split, n in counts.items()},
    )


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
    ("count", "backgrounds", "held_out"), [(2, 0, 1), (2, 1, 1), (3, 1, 1), (100, 0, 20), (100, 98, 20)]
)
def test_a_fifth_is_held_out_and_training_keeps_objects(count, backgrounds, held_out):
    splits = with_validation(dataset_of(train=count, backgrounds=backgrounds), seed=0).splits
    assert (len(splits["val"]), len(splits["train"]), len({*splits["val"], *splits["train"]})) == (
        held_out,
        count - held_out,
        count,
    )
    assert sum(len(sample.boxes) for sample in splits["train"]) > 0
    assert any(len(sample.boxes) for sample in splits["val"]) == (count - backgrounds > 1)


def test_the_split_depends_on_the_seed_and_not_on_order_or_place():
    def held_out(dataset, seed):
        return set(images_in(with_validation(dataset, seed))["val"])

    moved = dataset_of("elsewhere", train=50)
    moved.splits["train"].reverse()
    assert held_out(dataset_of(train=50), 1) == held_out(moved, 1) != held_out(moved, 2)


def test_a_datasets_own_split_is_kept():
    dataset = dataset_of(train=5, val=1)
    assert with_validation(dataset, 0) is dataset


@pytest.mark.parametrize(("counts", "cause"), [({"val": 3}, "no training split"), ({"train": 1}, "one image")])
def test_too_little_to_train_on(counts, cause):
    with pytest.raises(InputError, match=cause):
        with_validation(dataset_of(**counts), 0)


def test_choosing_a_split():
    dataset = dataset_of(train=3, val=2)
    assert (
        len(choose_split(dataset, "Validation")) == len(choose_split(replace(dataset, val_is_test=True), "test")) == 2
    )
    assert len(choose_split(dataset_of(train=3), "val")) == 3
    with pytest.raises(InputError, match=r"no split 'test'.*train, val"):
        choose_split(dataset, "test")

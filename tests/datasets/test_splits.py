from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.splits import choose_split, split_named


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


def test_choosing_a_split():
    dataset = dataset_of(train=3, val=2)
    assert (
        len(choose_split(dataset, "Validation")) == len(choose_split(replace(dataset, val_is_test=True), "test")) == 2
    )
    assert len(choose_split(dataset_of(train=3), "val")) == 3
    with pytest.raises(InputError, match=r"no split 'test'.*train, val"):
        choose_split(dataset, "test")

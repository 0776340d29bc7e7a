"""Other people's datasets, as they published them."""

import numpy as np
import pytest

from detector.datasets.reading import read_dataset
from tests.datasets.writers import objects_in


@pytest.mark.parametrize(
    ("folder", "images", "boxes", "classes"),
    [
        ("bccd", [205, 87, 72], 4888 - 2, 3),
        ("aquarium", [448, 127, 63], 4817 - 2, 7),
        ("football", [60, 25], 1928, 4),
        ("coco-val", [206], 1786, 80),
        ("formats/roboflow-yolo", [30, 1, 1], 207, 3),
        ("formats/kitti", [8, 4], 38 + 33, 6),
    ],
)
def test_counts(shared_data, folder, images, boxes, classes):
    dataset = read_dataset(shared_data / folder)
    assert [len(samples) for samples in dataset.splits.values()] == images
    assert sum(len(sample.boxes) for samples in dataset.splits.values() for sample in samples) == boxes
    assert len(dataset.class_names) == classes


@pytest.mark.parametrize("export", ["cvat-yolo", "cvat-coco", "cvat-xml", "labelme"])
def test_exports_of_the_same_images_agree(shared_data, export):
    def labels_and_corners(folder):
        images = objects_in(read_dataset(shared_data / "formats" / folder))["train"]
        rows = sorted((stem, name.removeprefix("ignore "), box) for stem in images for name, box in images[stem])
        return [row[:2] for row in rows], np.array([row[2] for row in rows])

    (labels, corners), (voc_labels, voc_corners) = labels_and_corners(export), labels_and_corners("voc")
    assert labels == voc_labels and len(labels) == 31
    assert np.abs(corners - voc_corners).max() <= 1

import pytest

from detector.core.errors import InputError
from tests.datasets.writers import CORNERS, images_in, kitti_text, objects_in

OFFICIAL = {
    **{
        f"{part}/{camera}/00000{n}.png": None
        for part in ("training", "testing")
        for camera in ("image_2", "image_3")
        for n in (0, 1)
    },
    **{f"training/label_2/00000{n}.txt": kitti_text() for n in (0, 1)},
    **{f"training/calib/00000{n}.txt": "P0: " + "7.07e+02 " * 12 for n in (0, 1)},
}


def test_only_the_labelled_camera_of_the_official_layout_is_read(read):
    assert images_in(read(OFFICIAL)) == {"train": ["training/image_2/000000.png", "training/image_2/000001.png"]}


def test_split_lists_name_training_images(read):
    lists = {
        "ImageSets/train.txt": "000000",
        "ImageSets/val.txt": "000001",
        "ImageSets/test.txt": "000000\n000001",
    }
    assert images_in(read(OFFICIAL | lists)) == {
        "train": ["training/image_2/000000.png"],
        "val": ["training/image_2/000001.png"],
    }


def test_scores_and_dont_care(read):
    dataset = read({"a.jpg": None, "a.txt": kitti_text().strip() + " 3.2\n" + kitti_text([("dontcare", CORNERS)])})
    assert dataset.class_names == ("Car",)
    assert objects_in(dataset) == {"train": {"a": [("Car", CORNERS), ("ignore all", CORNERS)]}}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (kitti_text([("traffic light", CORNERS)]), "'light' is not a number"),
        ("Car 0 0 0 1 2 3 4", "8 fields"),
    ],
)
def test_a_bad_row_is_named(read, row, cause):
    with pytest.raises(InputError, match=rf"a\.txt, line 1: {cause}"):
        read({"a.jpg": None, "a.txt": row})

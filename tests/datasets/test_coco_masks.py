from itertools import groupby

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pycocotools import mask as reference

from detector.core.errors import InputError
from detector.datasets.formats.coco_masks import around_segmentation
from tests.datasets.test_properties import boxes
from tests.datasets.writers import CORNERS, HEIGHT, WIDTH, coco_json, objects_in


def encodings(patches):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    for x1, y1, x2, y2 in patches:
        mask[y1:y2, x1:x2] = 1
    runs = [0] * int(mask[0, 0]) + [len(list(run)) for _, run in groupby(mask.ravel("F").tolist())]
    return [{"size": [HEIGHT, WIDTH], "counts": each} for each in (runs, reference.encode(mask)["counts"].decode())]


def dataset_with(**shape):
    labels = coco_json({"a.jpg": [("cat", CORNERS)]})
    del labels["annotations"][0]["bbox"]
    labels["annotations"][0] |= shape
    return {"a.jpg": None, "labels.json": labels}


@settings(deadline=None, derandomize=True, database=None, max_examples=50)
@given(patches=st.lists(boxes, min_size=1, max_size=4))
def test_both_encodings_give_the_box_around_the_mask(patches):
    expected = (*np.min(patches, axis=0)[:2], *np.max(patches, axis=0)[2:])
    assert [around_segmentation(each) for each in encodings(patches)] == [expected] * 2


@pytest.mark.parametrize("bbox", [{}, {"bbox": []}, {"bbox": [0, 0, 0, 0]}])
@pytest.mark.parametrize("segmentation", [*encodings([CORNERS]), [[10, 20, 50, 20, 10, 60]], [10, 20, 50, 20, 10, 60]])
def test_a_mask_stands_in_for_a_missing_box(read, bbox, segmentation):
    assert objects_in(read(dataset_with(segmentation=segmentation, **bbox))) == {"train": {"a": [("cat", CORNERS)]}}


@pytest.mark.parametrize("counts", [[5, 5], "é", "o" * 99, None])
def test_a_damaged_mask_is_named(read, counts):
    with pytest.raises(InputError, match=r"labels\.json, annotation 1: "):
        read(dataset_with(segmentation={"size": [HEIGHT, WIDTH], "counts": counts}))

"""Building COCO JSON: for `check`, for predicted labels, and for measuring mAP."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from detector.core import boxes as geometry
from detector.datasets.dataset import EVERY_CLASS, Sample
from detector.datasets.parsing.raw_labels import DONT_CARE

Record = dict[str, Any]


class CocoRecords:
    """Numbers images and annotations from 1 as they come, so that a caller can stream them."""

    def __init__(self, class_names: Sequence[str], digits: int | None) -> None:
        self._class_names, self._digits = class_names, digits
        self._images = self._annotations = 0
        self._has_regions = False

    def add(self, sample: Sample, scores: Sequence[float] | None = None) -> tuple[Record, list[Record]]:
        """The image's record, and those of its boxes."""
        self._images += 1
        boxes = sample.boxes.astype(float)
        boxes, areas = geometry.to_xywh(boxes), geometry.areas(boxes) if sample.areas is None else sample.areas
        if self._digits is not None:
            boxes, areas = boxes.round(self._digits), areas.astype(float).round(self._digits)
        regions = sample.class_ids == EVERY_CLASS
        self._has_regions |= bool(regions.any())
        columns = {
            "id": range(self._annotations + 1, self._annotations + 1 + len(boxes)),
            "image_id": [self._images] * len(boxes),
            "category_id": (np.where(regions, len(self._class_names), sample.class_ids) + 1).tolist(),
            "bbox": boxes.tolist(),
            "area": areas.tolist(),
            "iscrowd": sample.ignored.astype(int).tolist(),
        } | ({} if scores is None else {"score": scores})
        self._annotations += len(boxes)
        image = {
            "id": self._images,
            "file_name": sample.path.as_posix(),
            "height": sample.height,
            "width": sample.width,
        }
        return image, [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def categories(self) -> list[Record]:
        """Regions that hold for every class, if any were added, get a category of their own, the last."""
        names = [*self._class_names, DONT_CARE] if self._has_regions else self._class_names
        return [{"id": id_, "name": name} for id_, name in enumerate(names, start=1)]


def to_coco(
    splits: Mapping[str, Sequence[Sample]], class_names: Sequence[str], digits: int | None = 3
) -> dict[str, list[Record]]:
    """One COCO file's content, in which each image names its split."""
    records = CocoRecords(class_names, digits)
    images, annotations = [], []
    for split, samples in splits.items():
        for image, boxes in map(records.add, samples):
            images.append(image | {"split": split})
            annotations += boxes
    return {"categories": records.categories(), "images": images, "annotations": annotations}

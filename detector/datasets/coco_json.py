"""Building COCO JSON: for `check`, for predicted labels, and for measuring mAP."""

from collections.abc import Mapping, Sequence
from typing import Any

from detector.core import boxes as geometry
from detector.datasets.dataset import EVERY_CLASS, Sample
from detector.datasets.parsing.raw_labels import DONT_CARE

Record = dict[str, Any]
UNLABELLED_KEY = "not_exhaustive_category_ids"  # as in LVIS: an image may show these classes without a box


class CocoRecords:
    """Numbers annotations from 1 as they come, so that a caller can stream them."""

    def __init__(self, class_names: Sequence[str], digits: int | None, ids: Sequence[int] | None = None) -> None:
        ids = range(1, len(class_names) + 1) if ids is None else ids
        # EVERY_CLASS is -1, so it looks up the last entry: a category of its own.
        self._names, self._ids = [*class_names, DONT_CARE], [*ids, max(ids, default=0) + 1]
        self._digits, self._annotations, self._has_regions = digits, 0, False

    def image(self, image_id: int, sample: Sample) -> Record:
        record = {"id": image_id, "file_name": sample.path.as_posix(), "height": sample.height, "width": sample.width}
        unlabelled = [
            id_ for id_, is_labelled in zip(self._ids, sample.labelled or (), strict=False) if not is_labelled
        ]
        return record | {UNLABELLED_KEY: unlabelled} if unlabelled else record

    def annotations(self, image_id: int, sample: Sample, scores: Sequence[float] | None = None) -> list[Record]:
        boxes = sample.boxes.astype(float)
        boxes, areas = geometry.to_xywh(boxes), geometry.areas(boxes) if sample.areas is None else sample.areas
        if self._digits is not None:
            boxes, areas = boxes.round(self._digits), areas.astype(float).round(self._digits)
        self._has_regions |= EVERY_CLASS in sample.class_ids
        columns = {
            "id": range(self._annotations + 1, self._annotations + 1 + len(boxes)),
            "image_id": [image_id] * len(boxes),
            "category_id": [self._ids[class_id] for class_id in sample.class_ids.tolist()],
            "bbox": boxes.tolist(),
            "area": areas.tolist(),
            "iscrowd": sample.ignored.astype(int).tolist(),
        } | ({} if scores is None else {"score": scores})
        self._annotations += len(boxes)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def categories(self) -> list[Record]:
        """That of regions which hold for every class is listed only if any were added."""
        categories = [{"id": id_, "name": name} for id_, name in zip(self._ids, self._names, strict=True)]
        return categories if self._has_regions else categories[:-1]


def to_coco(
    splits: Mapping[str, Sequence[Sample]], class_names: Sequence[str], digits: int | None = 3
) -> dict[str, list[Record]]:
    """One COCO file's content, in which each image names its split."""
    records = CocoRecords(class_names, digits)
    images: list[Record] = []
    annotations = []
    for split, samples in splits.items():
        for sample in samples:
            images.append(records.image(len(images) + 1, sample) | {"split": split})
            annotations += records.annotations(len(images), sample)
    return {"categories": records.categories(), "images": images, "annotations": annotations}

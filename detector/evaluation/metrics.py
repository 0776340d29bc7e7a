"""COCO's average precision, equal to pycocotools'."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import hotcoco
import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.datasets.dataset import EVERY_CLASS, Sample

EVALUATION_CONFIDENCE = 0.001
OBJECT_SIZES = ("small", "medium", "large")


@dataclass(frozen=True)
class Metrics:
    """All in 0..1. A class or size with no labelled object has None."""

    map: float
    map50: float
    map75: float
    by_size: dict[str, float | None]
    by_class: dict[str, float | None]
    by_class_50: dict[str, float | None]
    images: int
    precision_50: np.ndarray = field(repr=False, compare=False)  # (101 recalls, classes)

    def summary(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "precision_50"}

    def __getitem__(self, name: str) -> Any:
        return self.summary()[name]


def measure(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    class_names: Sequence[str],
    only: Sequence[int] | None = None,
) -> Metrics:
    """`only` limits the means to those class ids."""
    truth = hotcoco.COCO(_truth(samples, len(class_names)))
    rows = [
        np.column_stack(
            [
                np.full(len(each), id_),
                geometry.to_xywh(each.boxes.astype(float)),
                each.scores,
                each.class_ids + 1,
            ]
        )
        for id_, each in enumerate(found, start=1)
    ]
    evaluation: Any = hotcoco.COCOeval(truth, truth.load_res(np.concatenate(rows)), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.array(evaluation.eval["precision"])[..., -1]  # IoU, recall, class, object size
    if only is not None:
        precision[:, :, np.isin(np.arange(len(class_names)), only, invert=True)] = -1
    any_size = precision[..., 0]
    return Metrics(
        map=_mean(any_size) or 0.0,
        map50=_mean(any_size[0]) or 0.0,
        map75=_mean(any_size[5]) or 0.0,
        by_size={name: _mean(precision[..., index]) for index, name in enumerate(OBJECT_SIZES, start=1)},
        by_class={name: _mean(any_size[..., index]) for index, name in enumerate(class_names)},
        by_class_50={name: _mean(any_size[0, :, index]) for index, name in enumerate(class_names)},
        images=len(samples),
        precision_50=any_size[0],
    )


def has_objects(samples: Sequence[Sample]) -> bool:
    return any((~sample.ignored).any() for sample in samples)


def _truth(samples: Sequence[Sample], class_count: int) -> dict[str, Any]:
    annotations: list[dict[str, Any]] = []
    for image_id, sample in enumerate(samples, start=1):
        boxes = sample.boxes.astype(float)
        areas = geometry.areas(boxes) if sample.areas is None else sample.areas
        labels = zip(
            geometry.to_xywh(boxes).tolist(),
            areas.tolist(),
            sample.class_ids.tolist(),
            sample.ignored,
            strict=True,
        )
        for box, area, class_id, ignored in labels:
            common = {"image_id": image_id, "bbox": box, "area": area, "iscrowd": int(ignored)}
            for each in range(class_count) if class_id == EVERY_CLASS else [class_id]:
                annotations.append({"id": len(annotations) + 1, "category_id": each + 1, **common})
    return {
        "images": [{"id": id_, "height": s.height, "width": s.width} for id_, s in enumerate(samples, start=1)],
        "categories": [{"id": id_, "name": str(id_)} for id_ in range(1, class_count + 1)],
        "annotations": annotations,
    }


def _mean(precision: np.ndarray) -> float | None:
    measured = precision[precision >= 0]
    return float(measured.mean()) if measured.size else None

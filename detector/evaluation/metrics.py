"""COCO's average precision, equal to pycocotools'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any

import hotcoco
import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Merging
from detector.core.console import show_table
from detector.core.detections import Detections
from detector.datasets.coco_json import to_coco
from detector.datasets.dataset import EVERY_CLASS, Sample
from detector.evaluation.matching import checkable

EVALUATION_CONFIDENCE = 0.001
COCO_MOST_DETECTIONS = 100  # of each class in an image
DETECTIONS_PER_OBJECT = 3  # in denser scenes, as the usual 300 are to COCO's 100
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
    by_part: dict[str, dict[str, float]]  # of several datasets: the map, map50 and images of each that has objects
    images: int
    precision_50: np.ndarray = field(repr=False, compare=False)  # (101 recalls, classes)

    def summary(self) -> dict[str, Any]:
        """As plain data, without the curves."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}

    def __getitem__(self, name: str) -> Any:
        return self.summary()[name]


def measure(
    samples: Sequence[Sample],
    found: Sequence[Detections],
    class_names: Sequence[str],
    only: Sequence[int] | None = None,
) -> Metrics:
    """`only` limits the means to those class ids."""
    found = [checkable(sample, each) for sample, each in zip(samples, found, strict=True)]
    indices_by_part: dict[str, list[int]] = {}
    for index, sample in enumerate(samples):
        if sample.part:
            indices_by_part.setdefault(sample.part.name, []).append(index)
    by_part = {}
    for name, indices in indices_by_part.items():
        own = _measure([samples[i] for i in indices], [found[i] for i in indices], class_names, only)
        if any(each is not None for each in own.by_class.values()):
            by_part[name] = {"map": own.map, "map50": own.map50, "images": own.images}
    return replace(_measure(samples, found, class_names, only), by_part=by_part)


def show_parts(metrics: Metrics) -> None:
    if metrics.by_part:
        rows = [
            (name, own["images"], f"{own['map']:.4f}", f"{own['map50']:.4f}") for name, own in metrics.by_part.items()
        ]
        show_table(("Dataset", "Images", "mAP50-95", "mAP50"), rows)


def _measure(
    samples: Sequence[Sample], found: Sequence[Detections], class_names: Sequence[str], only: Sequence[int] | None
) -> Metrics:
    labelled = [_with_regions_by_class(sample, len(class_names)) for sample in samples]
    truth = hotcoco.COCO(to_coco({"val": labelled}, [str(id_) for id_ in range(len(class_names))], digits=None))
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
    evaluation.params.max_dets = [_detection_limit(samples, COCO_MOST_DETECTIONS)]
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
        by_part={},
        images=len(samples),
        precision_50=any_size[0],
    )


def with_room_for(samples: Iterable[Sample], merging: Merging) -> Merging:
    """The merging, with `max_detections` raised if the most crowded of these images needs more."""
    return replace(merging, max_detections=_detection_limit(samples, merging.max_detections))


def has_objects(samples: Sequence[Sample]) -> bool:
    return any((~sample.ignored).any() for sample in samples)


def _with_regions_by_class(sample: Sample, class_count: int) -> Sample:
    """COCO has no region that holds for every class, so each class gets a copy."""
    regions = np.flatnonzero(sample.class_ids == EVERY_CLASS)
    if not len(regions):
        return sample
    own = np.flatnonzero(sample.class_ids != EVERY_CLASS)
    rows = np.concatenate([own, regions.repeat(class_count)])
    return replace(
        sample,
        boxes=sample.boxes[rows],
        class_ids=np.concatenate([sample.class_ids[own], np.tile(np.arange(class_count), len(regions))]),
        ignored=sample.ignored[rows],
        areas=None if sample.areas is None else sample.areas[rows],
    )


def _detection_limit(samples: Iterable[Sample], usual: int) -> int:
    most_objects = max((int((~sample.ignored).sum()) for sample in samples), default=0)
    return usual if most_objects <= COCO_MOST_DETECTIONS else max(usual, DETECTIONS_PER_OBJECT * most_objects)


def _mean(precision: np.ndarray) -> float | None:
    measured = precision[precision >= 0]
    return float(measured.mean()) if measured.size else None

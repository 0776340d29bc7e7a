from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from detector.core.boxes import areas, to_xywh
from detector.core.card import Merging
from detector.datasets.dataset import EVERY_CLASS, Part
from detector.evaluation.assessment import assess
from detector.evaluation.matching import confusion_matrix, judge, mistakes_by_image
from detector.evaluation.metrics import measure, with_room_for
from tests.support import detections, random_boxes, sample


def scenes(seed):
    """With crowds, empty images, tied scores, over 100 boxes in an image, and a class that has no objects."""
    random, samples, found = np.random.default_rng(seed), [], []
    for count in [0, *random.integers(0, 12, 15)]:
        boxes, class_ids = random_boxes(random, count, sides=(4, 160)), random.integers(3, size=count)
        samples.append(sample(boxes, class_ids, random.random(count) < 0.15))
        strays = int(random.choice([0, 5, 450]))
        near = np.concatenate([boxes + random.normal(0, 1, boxes.shape).clip(-1.5, 1.5), random_boxes(random, strays)])
        scores = np.append(random.uniform(0.3, 1, count), random.uniform(0, 0.6, strays)).round(2)
        found.append(detections(near, scores, np.append(class_ids, random.integers(4, size=strays))).best())
    return samples, found


def pycocotools_stats(samples, found):
    labels = [
        {
            "image_id": image,
            "category_id": int(id_),
            "bbox": box.tolist(),
            "area": float(area),
            "iscrowd": int(crowd),
        }
        for image, each in enumerate(samples)
        for box, area, id_, crowd in zip(
            to_xywh(each.boxes.astype(float)), areas(each.boxes), each.class_ids, each.ignored, strict=True
        )
    ]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": image} for image in range(len(samples))],
        "categories": [{"id": id_} for id_ in range(4)],
        "annotations": [{"id": id_, **label} for id_, label in enumerate(labels, start=1)],
    }
    truth.createIndex()
    results = [
        {"image_id": image, "category_id": int(id_), "bbox": box.tolist(), "score": float(score)}
        for image, each in enumerate(found)
        for box, score, id_ in zip(to_xywh(each.boxes.astype(float)), each.scores, each.class_ids, strict=True)
    ]
    evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return evaluation.stats[:6].tolist()


@pytest.mark.parametrize("seed", range(5))
def test_map_equals_pycocotools(seed):
    samples, found = scenes(seed)
    metrics = measure(samples, found, list("abcd"))
    ours = [
        metrics.map,
        metrics.map50,
        metrics.map75,
        *(-1 if each is None else each for each in metrics.by_size.values()),
    ]
    assert 0.05 < metrics.map < 0.95 and metrics.by_class["d"] is None
    assert ours == pytest.approx(pycocotools_stats(samples, found), abs=1e-9)


def test_no_detections_score_zero():
    assert measure([sample([[0, 0, 9, 9]], [0])], [detections([], [])], ["a"]).map == 0


def test_a_dont_care_region_excuses_every_class():
    samples = [sample([[0, 0, 50, 50], [100, 100, 300, 300]], [1, EVERY_CLASS], [False, True])]
    found = [detections([[120, 120, 160, 160], [0, 0, 50, 50]], [0.9, 0.8], [1, 1])]
    assert measure(samples, found, ["a", "b"]).map == pytest.approx(1)
    assert mistakes_by_image(samples, judge(samples, found)).tolist() == [0]


def test_the_confusion_matrix_and_best_threshold():
    samples = [sample([[0, 0, 50, 50], [100, 0, 150, 50], [200, 0, 250, 50]], [0, 0, 1])]
    found = [detections([[100, 0, 150, 50], [0, 0, 50, 50], [300, 300, 350, 350]], [0.9, 0.8, 0.2], [1, 0, 0])]
    result = assess(measure(samples, found, ["a", "b"]), samples, found, ["a", "b"])
    assert result.overall["threshold"] == 0.51  # the middle of 0.21 to 0.8
    confident = result.verdicts[result.verdicts.found.scores >= 0.51]
    assert confusion_matrix(samples, confident, 2).tolist() == [[1, 1, 0], [0, 0, 1], [0, 0, 0]]


@pytest.mark.parametrize("count", [100, 101, 256, 1500])
def test_perfect_detections_of_a_dense_scene_score_one(count):
    corners = np.stack(np.divmod(np.arange(count), 40), axis=1) * 10
    boxes = np.hstack([corners, corners + 6])
    samples = [sample(boxes, [0] * count)]
    found = detections(boxes, np.linspace(0.9, 0.5, count)).best(with_room_for(samples, Merging()).max_detections)
    assert measure(samples, [found], ["dot"]).map == pytest.approx(1)


def test_a_box_counts_only_in_the_parts_that_label_its_class():
    box, elsewhere = [10, 10, 50, 50], [100, 100, 150, 150]
    samples = [
        replace(sample([box], [0]), labelled=(True, False), part=Part("cats", Path(), "voc", False)),
        replace(sample([box], [1]), labelled=(True, True), part=Part("pets", Path(), "voc", False)),
    ]
    found = [detections([elsewhere, box], [0.9, 0.6], [1, 0]), detections([elsewhere, box], [0.9, 0.6], [0, 1])]
    result = assess(measure(samples, found, ["cat", "dog"]), samples, found, ["cat", "dog"])
    assert result.by_class == pytest.approx({"cat": 0.5, "dog": 1}) and result.precision == {"cat": 0.5, "dog": 1}
    assert result.by_part == dict.fromkeys(["cats", "pets"], pytest.approx({"map": 1, "map50": 1, "images": 1}))
    assert result.reliability.boxes.sum() == 3

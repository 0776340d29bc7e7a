import json
import re

import numpy as np
import pytest

import detector
from detector.evaluation.assessment import assess
from detector.evaluation.matching import judge
from detector.evaluation.metrics import measure
from detector.evaluation.reliability import measure_reliability
from detector.evaluation.thresholds import sweep_classes, trusted_thresholds
from tests.support import detections, sample


def scene(*boxes):
    """One image from (class id, score, whether it is right). A score of None is an object that was missed."""
    places = np.array([[20 * i, 0, 20 * i + 10, 10] for i in range(len(boxes))])
    objects = [i for i, (_, _, right) in enumerate(boxes) if right]
    found = [i for i, (_, score, _) in enumerate(boxes) if score is not None]
    return (
        [sample(places[objects], [boxes[i][0] for i in objects])],
        [detections(places[found], [boxes[i][1] for i in found], [boxes[i][0] for i in found]).best()],
    )


def assessed(samples, found, names="abc", lowest=0.0):
    return assess(measure(samples, found, list(names)), samples, found, list(names), lowest)


@pytest.mark.parametrize("seed", range(3))
def test_each_class_gets_the_threshold_with_the_best_f1(seed):
    random = np.random.default_rng(seed)
    scores = random.integers(1, 100, 150) / 100
    boxes = [(i % 2, score, random.random() < score ** (1 + 2 * (i % 2))) for i, score in enumerate(scores)]
    result = assessed(*scene(*boxes, (0, None, True)))
    for class_id, name in enumerate("ab"):
        score, right = np.array([each[1:] for each in boxes if each[0] == class_id]).T
        labels, kept = right.sum() + (name == "a"), score >= result.thresholds[name]
        best = max(2 * right[score >= each].sum() / ((score >= each).sum() + labels) for each in score)
        assert (result.labels[name], result.f1[name]) == pytest.approx((labels, best))
        assert result.precision[name] == pytest.approx(right[kept].mean())
        assert result.recall[name] == pytest.approx(right[kept].sum() / labels)


def test_classes_that_are_never_found_or_never_labelled_get_no_threshold():
    result = assessed(*scene((0, 0.9, True), (1, None, True), (1, 0.9, False), (2, 0.9, False)))
    assert result.labels == {"a": 1, "b": 1, "c": 0}
    assert list(result.thresholds) == ["a"] and result.f1 == {"a": 1, "b": 0}
    assert result.overall["precision"] == 0.5


def test_no_threshold_lies_below_where_boxes_were_looked_for():
    result = assessed(*scene((0, 0.9, True), (1, None, True)), lowest=np.array([0.8, 2, 0.8]))
    assert result.thresholds == {"a": 0.85} and "b" not in result.labels and result.overall["recall"] == 1


def test_a_class_with_few_labels_takes_the_threshold_of_all():
    def trusted(*boxes):
        samples, found = scene(*boxes)
        return trusted_thresholds(sweep_classes(samples, judge(samples, found), list("abc")))

    common, rare = [(0, 0.6, True), (0, 0.4, False)] * 25, [(1, 0.03, True)]
    assert trusted(*common, *rare) == {"a": 0.51, "b": 0.51}
    assert trusted(*common[:6], *rare) == {}


def test_the_calibration_error_is_the_mean_gap_above_a_fifth():
    boxes = [(0, 0.75, True)] * 3 + [(0, 0.75, False)] + [(0, 0.3, True)] * 2 + [(0, 0.1, True)] * 9
    assert measure_reliability(judge(*scene(*boxes))).error == pytest.approx(2 * 0.7 / 6)
    assert measure_reliability(judge(*scene((0, 0.1, True)))).error is None


def test_evaluate_writes_thresholds_and_a_report_for_any_file(exported, shapes, tmp_path, capsys):
    result = detector.evaluate(model=exported("yolo", "onnx"), data=shapes, classes=["circle", "square"], out=tmp_path)
    assert list(result.thresholds) == ["circle", "square"]
    assert json.loads((tmp_path / "metrics.json").read_text())["thresholds"] == result.thresholds
    figures = f"{result.thresholds['circle']:.2f}", f"{result.precision['circle']:.3f}"
    assert re.search(r"circle .*{} +{}".format(*figures), capsys.readouterr().out)
    assert "<td>{}<td>{}".format(*figures) in (tmp_path / "report.html").read_text()


def test_export_stores_thresholds_that_predict_then_uses(trained, shapes, val_images, tmp_path):
    run = trained("gridbox")
    best = detector.evaluate(model=run, data=shapes).thresholds
    file = detector.export(model=run, thresholds="auto", target="deepstream", parity=False, out=tmp_path / "a.onnx")
    assert detector.load(file).card.thresholds == best
    assert f"pre-cluster-threshold={best['circle']}\n" in (tmp_path / "a.onnx.nvinfer.txt").read_text()

    model = detector.load(detector.export(model=run, thresholds={"circle": 1}, parity=False, out=tmp_path / "b.onnx"))
    assert {int(each) for found in model.predict_all(val_images) for each in found.class_ids} == {1, 2}


def test_export_refuses_thresholds_that_it_cannot_stand_by(trained, val_images, tmp_path):
    keys = {"model": trained("gridbox"), "out": tmp_path / "model.onnx"}
    with pytest.raises(detector.InputError, match="circle"):
        detector.export(thresholds={"circel": 0.5}, **keys)
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare" / val_images[0].name).write_bytes(val_images[0].read_bytes())
    with pytest.raises(detector.InputError, match="needs 20 labelled objects"):
        detector.export(thresholds="auto", data=tmp_path / "bare", **keys)

"""`check model=`, with a model that finds red and green rectangles however the picture is turned or cut."""

import csv
from pathlib import Path

import cv2
import numpy as np
import pytest

import detector
from detector.core.card import ModelCard
from detector.core.detections import Detections
from detector.core.images import write_image
from detector.datasets.dataset import Sample
from detector.evaluation.mistakes.opinions import _close_ups, opinions
from detector.evaluation.mistakes.ranking import suspects_in
from detector.runtime.predictor import Predictor
from tests.runtime.tiny_files import constant_onnx

CARD = ModelCard(("red", "green"), (64, 64), "letterbox", "yolo", target="yolov5")
RED, GREEN = [20, 10, 80, 50], [110, 60, 150, 110]


def rectangles(pixels):
    rows = [
        (x, y, x + width, y + height, class_id)
        for class_id in (0, 1)
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(np.uint8(pixels[..., class_id] > 128))[2][1:]
    ]
    rows = np.array(rows, "f4").reshape(-1, 5)
    return Detections(rows[:, :4], np.full(len(rows), 0.9, "f4"), rows[:, 4].astype(int))


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    file = constant_onnx(Path("model.onnx"), {"output0": [[[32, 32, 20, 10, 0.9, 1, 0]]]}, card=CARD)

    def detect(self, frames, plan):
        found = [rectangles(frame.pixels) for frame in frames]
        return [each[plan.thresholds[each.class_ids] <= 1] for each in found]

    monkeypatch.setattr(Predictor, "detect", detect)
    return file


def write_dataset(labels, names="green\nred"):
    """Every image shows RED and GREEN. `labels` has each one's class names and boxes."""
    pixels = np.zeros((120, 160, 3), np.uint8)
    for channel, (x1, y1, x2, y2) in enumerate([RED, GREEN]):
        pixels[y1:y2, x1:x2, channel] = 255
    Path("data").mkdir()
    Path("data/classes.txt").write_text(names)
    for stem, boxes in labels.items():
        write_image(Path(f"data/{stem}.png"), pixels)
        rows = (
            f"{names.split().index(name)} {(x1 + x2) / 320} {(y1 + y2) / 240} {(x2 - x1) / 160} {(y2 - y1) / 120}"
            for name, (x1, y1, x2, y2) in boxes
        )
        Path(f"data/{stem}.txt").write_text("\n".join(rows))


def likely(**keys):
    result = detector.check(data="data", model="model.onnx", out="out", **keys)
    return sorted((each.sample.path.stem, each.kind) for each in result.mistakes if each.suspicion > 0.1)


def test_each_kind_of_mistake_ranks_above_the_right_labels():
    red, green = ("red", RED), ("green", GREEN)
    write_dataset(
        {
            "right": [red, green],
            "missing": [red],
            "empty": [],
            "swapped": [("green", RED), green],
            "loose": [("red", [10, 2, 95, 62]), green],
            "very loose": [("red", [5, 2, 100, 85]), green],
            "spare": [red, green, ("red", [10, 80, 40, 110])],
        }
    )
    assert likely() == [
        *[("empty", "missing box")] * 2,
        ("loose", "loose box"),
        ("missing", "missing box"),
        ("spare", "no object"),
        ("swapped", "wrong class"),
        ("very loose", "loose box"),
    ]
    rows = list(csv.DictReader(Path("out/mistakes.csv").read_text().splitlines()))
    assert len(rows) == 12 + 3 and [row["rank"] for row in rows] == [str(rank) for rank in range(1, 16)]
    first = [rows[0][column] for column in ("mistake", "label", "model_says", "x1", "y1", "x2", "y2")]
    assert first == ["wrong class", "green", "red", *(f"{corner}.0" for corner in RED)]
    assert Path("out/mistakes.html").read_text().count("<figure") == 7


def test_only_the_classes_that_both_know_are_judged():
    write_dataset({"a": [("red", RED)], "b": [("box", RED)]}, names="red\nbox")
    assert likely() == []


def test_class_names_stay_text():
    write_dataset({"a": [("<i>&", RED)]}, names="<i>&\n=green")
    assert likely(class_names=["<i>&", "=green"]) == [("a", "missing box")]
    assert "<i>&" not in Path("out/mistakes.html").read_text()
    assert ",'=green," in Path("out/mistakes.csv").read_text()


def test_a_users_file_or_an_idle_key_stops_it_before_any_work():
    write_dataset({"a": [("red", RED)]})
    Path("out").mkdir()
    Path("out/mistakes.csv").write_text("mine")
    with pytest.raises(detector.InputError, match=r"mistakes\.csv"):
        likely()
    with pytest.raises(detector.InputError, match="threads= has no effect without model="):
        detector.check(data="data", out="out", threads=1)
    assert [path.name for path in Path("out").iterdir()] == ["mistakes.csv"]


def judged(boxes, class_ids, ignored, labelled=None):
    arrays = np.array(boxes, "f4"), np.array(class_ids), np.array(ignored)
    sample = Sample(Path("data/a.png"), 120, 160, *arrays, labelled=labelled)
    (opinion,) = opinions(detector.load("model.onnx"), [sample], np.arange(2))
    return opinion, [each.kind for each in suspects_in(sample, opinion) if each.suspicion > 0.1]


def test_every_view_finds_a_label_where_it_is():
    write_dataset({"a": []})
    np.testing.assert_allclose(judged([RED, GREEN], [0, 1], [False, False])[0].support, 0.9 * np.eye(2), atol=1e-6)


def test_no_box_is_missing_where_nothing_was_to_be_labelled():
    write_dataset({"a": []})
    assert judged([RED], [0], [False])[1] == ["missing box"]
    assert judged([RED], [0], [False], labelled=(True, False))[1] == []
    assert judged([RED, [100, 50, 160, 120]], [0, -1], [False, True])[1] == []


def test_a_mistake_that_the_model_has_learned_is_still_found(monkeypatch):
    def detect(self, frames, plan):
        ((pixels,), found) = [frame.pixels for frame in frames], rectangles(frames[0].pixels)
        is_as_trained = pixels.shape[:2] == (96, 128) and pixels[12, 20, 0] > 128
        return [Detections(found.boxes, found.scores, found.class_ids | is_as_trained)]

    write_dataset({"a": []})
    monkeypatch.setattr(Predictor, "detect", detect)
    opinion, kinds = judged([RED, GREEN], [1, 1], [False, False])
    assert opinion.found.class_ids.tolist() == [1, 1] and kinds == ["wrong class"]


@pytest.mark.parametrize("seed", range(20))
def test_close_ups_show_each_box_whole_and_once(seed):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 300, 2)
    boxes = np.sort(random.random((30, 2, 2)) * [width, height], axis=1).reshape(-1, 4)
    wanted = random.random(30) < 0.8
    windows = list(_close_ups(boxes, wanted, height, width))
    assert (sum(shown for _, shown in windows) == wanted).all()
    for window, shown in windows:
        assert 0 <= window[0] < window[2] <= width and 0 <= window[1] < window[3] <= height
        assert (boxes[shown, :2] >= window[:2]).all() and (boxes[shown, 2:] <= window[2:]).all()

"""A card that contradicts its file, and a file that computes NaN."""

from dataclasses import replace

import numpy as np
import pytest

import detector
from detector.core.card import ModelCard
from tests.runtime.tiny_files import constant_onnx

CARD = ModelCard(("cat", "dog"), (64, 64), "stretch", "gridbox", {"stride": 16})
MAPS = {"coverage_16": np.full((1, 2, 4, 4), -5), "distances_16": np.ones((1, 8, 4, 4))}
OUTPUTS = {
    "raw": MAPS,
    "peoplenet": MAPS | {"coverage_16": np.zeros((1, 2, 4, 4))},
    "yolov5": {"output0": np.zeros((1, 252, 7))},
    "detections": {"boxes": [[[0, 0, 1, 1]]], "classes": [[1]], "scores": [[0.9]], "count": [1]},
}
IMAGE = np.zeros((64, 64, 3), np.uint8)


def load(folder, kind, outputs=None, **changes):
    card = replace(CARD, **{"target": kind} | changes)
    return detector.load(constant_onnx(folder / "model.onnx", outputs or OUTPUTS[kind], card=card))


@pytest.mark.parametrize("stated", [*OUTPUTS, "unheard-of"])
@pytest.mark.parametrize("kind", OUTPUTS)
def test_only_the_files_own_target_is_accepted(tmp_path, kind, stated):
    if kind == stated:
        assert len(load(tmp_path, kind).predict(IMAGE)) == (kind == "detections")
        return
    outputs = OUTPUTS[kind] if kind != "peoplenet" else dict(zip(["cov", "bbox"], OUTPUTS[kind].values(), strict=True))
    with pytest.raises(detector.InputError, match=r"model\.onnx does not match its model card"):
        load(tmp_path, kind, outputs, target=stated)


@pytest.mark.parametrize(
    ("kind", "changes", "cause"),
    [
        ("raw", {"class_names": ("cat",)}, "1 classes need"),
        ("peoplenet", {"class_names": ("a", "b", "c")}, "3 classes need"),
        ("yolov5", {"class_names": ("cat",)}, "1 classes need"),
        ("detections", {"class_names": ("cat",)}, "card names 1"),
        ("raw", {"constants": {"stride": 8}}, "coverage_8"),
        ("peoplenet", {"constants": {"stride": 8}}, "cells"),
        ("peoplenet", {"constants": {"stride": "wide"}}, "model card"),
        ("raw", {"constants": {}}, "stride"),
        ("raw", {"coder": "unheard-of"}, "unheard-of"),
        ("raw", {"thresholds": {"cow": 0.5}}, "cow"),
    ],
)
def test_a_card_that_contradicts_its_file_is_refused(tmp_path, kind, changes, cause):
    with pytest.raises(detector.InputError, match=cause):
        load(tmp_path, kind, **changes).predict(IMAGE)


def test_the_files_own_input_size_wins(tmp_path):
    assert load(tmp_path, "detections", image_size=(96, 32)).predict(IMAGE).boxes.tolist() == [[0, 0, 64, 64]]


@pytest.mark.parametrize("name", MAPS)
def test_a_file_that_computes_nan_is_refused(tmp_path, name):
    with pytest.raises(detector.InputError, match=r"model\.onnx computes NaN"):
        load(tmp_path, "raw", MAPS | {name: MAPS[name] * np.nan})


def test_a_file_with_its_own_nms_refuses_a_looser_one(tmp_path):
    with pytest.raises(detector.InputError, match="its own NMS"):
        load(tmp_path, "detections").predict(IMAGE, iou=0.9)

"""Every file that a release wrote opens, and finds what it found then."""

import json

import pytest
import torch

import detector
from detector.models.checkpoint import read_checkpoint
from tests.support import assert_same_detections, detections


def test_every_released_file_gives_its_boxes(released):
    files = [path for path in released.glob("*/*") if path.suffix in (".ckpt", ".onnx", ".tflite")]
    assert len(files) >= 12
    for path in files:
        model, is_int8 = detector.load(path), path.suffix == ".tflite" or "int8" in path.name or "qat" in path.name
        for image, rows in json.loads((path.parent / "expected.json").read_text())[path.name].items():
            class_ids = [model.class_names.index(row["name"]) for row in rows]
            expected = detections([row["box"] for row in rows], [row["score"] for row in rows], class_ids)
            found = model.predict(released / "images" / image)
            assert_same_detections(found, expected, *((2, 0.05) if is_int8 else (0.5, 0.01)))


def test_a_released_qat_checkpoint_exports_with_its_own_ranges(released, tmp_path):
    import onnx

    path = released / "b8d6d99/yolo-qat.ckpt"
    stored = torch.load(path, weights_only=True)["detector"]["ranges"]
    assert sorted(read_checkpoint(path).description.ranges.values()) == sorted(map(tuple, stored.values()))
    file = detector.export(model=path, precision="int8", parity=False, out=tmp_path)
    arrays = [onnx.numpy_helper.to_array(each) for each in onnx.load(file.path).graph.initializer]
    scales = [float(each) for each in arrays if each.ndim == 0 and each.dtype.kind == "f"]
    for low, high in stored.values():
        assert pytest.approx((high - low) / 255, rel=1e-5) in scales

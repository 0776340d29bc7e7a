"""Frigate's two readers, rebuilt from its rules and set up from the config that we write."""

from dataclasses import replace
from pathlib import PurePosixPath

import cv2
import numpy as np
import onnxruntime
import pytest
import torch
import yaml
from ai_edge_litert import schema_py_generated as schema

import detector
from detector.exporters.companions import beside
from detector.exporters.coral import require_mapped
from detector.graph.tracing import trace
from detector.runtime.postprocessing.merging import nms
from tests.exporters import writing
from tests.exporters.reading import canvas_of, invoke
from tests.graph.test_operators import SIZE, Branches
from tests.support import OWN_HEADS, assert_same_detections, detections

LOWEST_SCORE, IOU, MOST = 0.4, 0.4, 20
ON_CORAL = {"QUANTIZE", "CONV_2D", "DEPTHWISE_CONV_2D", "LOGISTIC", "MUL", "ADD", "PAD", "CONCATENATION"}
ON_CORAL |= {"MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR"}


def config_of(path):
    return yaml.safe_load(beside(path, "frigate.yaml").read_text())


def labels_of(path):
    lines = path.with_name(PurePosixPath(config_of(path)["model"]["labelmap_path"]).name).read_text().splitlines()
    if not lines[0].split(" ")[0].isdigit():
        return dict(enumerate(lines))
    return {int(index): name for index, name in (line.split(" ", 1) for line in lines)}


def as_frigate_feeds(crop, model):
    assert crop.shape == (model["height"], model["width"], 3) and model["input_pixel_format"] == "rgb"
    tensor = crop[None].transpose(0, 3, 1, 2) if model["input_tensor"] == "nchw" else crop[None]
    return tensor / np.float32(255) if model["input_dtype"] == "float" else tensor


def read_yolo_generic(output):
    """Each candidate's best class, and one NMS over all classes."""
    table = output.squeeze()
    table = table.T if table.shape[0] < table.shape[1] else table
    scores, near = table[:, 4:].max(axis=1), table[:, :2] - table[:, 2:4] / 2
    kept = list(cv2.dnn.NMSBoxes(np.hstack([near, table[:, 2:4]]), scores, LOWEST_SCORE, IOU))[:MOST]
    return detections(np.hstack([near, near + table[:, 2:4]])[kept], scores[kept], table[kept, 4:].argmax(axis=1))


def read_ssd(outputs, side):
    """By position, and only as far as the first low score."""
    boxes, classes, scores, count = (each[0] for each in outputs)
    end = min(int(count), MOST, np.argmax(scores < LOWEST_SCORE))
    return detections(boxes[:end, [1, 0, 3, 2]] * side, scores[:end], classes[:end])


def for_frigate(exported, head, file_format):
    return exported(head, file_format, target="frigate", image_size=128, parity=False).path


@pytest.mark.parametrize("head", OWN_HEADS)
def test_the_onnx_reader_gives_our_boxes(exported, trained, val_images, head):
    path, ours = for_frigate(exported, head, "onnx"), detector.load(trained(head), image_size=128)
    model, session, total = config_of(path)["model"], onnxruntime.InferenceSession(path), 0
    assert (model["model_type"], PurePosixPath(model["path"]).name) == ("yolo-generic", path.name)
    for crop in (canvas_of(image, ours) for image in val_images[:20]):
        (output,) = session.run(None, {session.get_inputs()[0].name: as_frigate_feeds(crop, model)})
        (candidates,) = ours.candidates([crop], np.full(3, LOWEST_SCORE, np.float32))
        kept = nms(replace(candidates, class_ids=0 * candidates.class_ids), IOU, MOST)
        assert_same_detections(read_yolo_generic(output), candidates[np.isin(candidates.scores, kept.scores)], 0.05)
        total += len(kept)
    assert total >= 5


@pytest.mark.parametrize("head", ["yolo", "yolov8"])
def test_the_tflite_reader_gives_our_boxes(exported, val_images, head):
    path, ours = (
        for_frigate(exported, head, "tflite"),
        detector.load(exported(head, "tflite", image_size=128, parity=False)),
    )
    model, total = config_of(path)["model"], 0
    assert model["model_type"] == "ssd"
    for crop in (canvas_of(image, ours) for image in val_images[:20]):
        found = read_ssd(invoke(path, as_frigate_feeds(crop, model)), 128)
        assert_same_detections(found, ours.predict(crop, confidence=LOWEST_SCORE), 0.05, 1e-3)
        total += len(found)
    assert total >= 5


@pytest.mark.parametrize("head", ["yolo", "yolov8"])
def test_the_whole_network_comes_before_any_operator_that_coral_may_not_map(exported, head):
    model = schema.ModelT.InitFromPackedBuf(for_frigate(exported, head, "tflite").read_bytes())
    names, (graph,) = {code: name for name, code in vars(schema.BuiltinOperator).items()}, model.subgraphs
    kinds = [names[model.operatorCodes[each.opcodeIndex].builtinCode] for each in graph.operators]
    end = kinds.index("DEQUANTIZE")
    assert kinds[:2] == ["QUANTIZE", "CONV_2D"] and set(kinds[:end]) <= ON_CORAL
    in_int8 = [graph.tensors[each.outputs[0]].type == schema.TensorType.INT8 for each in graph.operators]
    assert all(in_int8[:end]) and not any(in_int8[end:])


def test_attention_is_refused_for_coral_before_calibration(tmp_path, few_shapes, monkeypatch):
    model = writing.untrained_checkpoint(tmp_path, "yolov8", backbone="yolo11n", size=(64, 64))
    monkeypatch.delattr("detector.exporters.run.calibrate")
    with pytest.raises(detector.InputError, match=r"uses attention.*yolov8n"):
        writing.export(model=model, target="frigate", format="tflite", data=few_shapes, out=tmp_path)


@pytest.mark.parametrize(
    ("branch", "risk"),
    [
        (torch.nn.LeakyReLU(), "leaky_relu"),
        (torch.nn.Hardswish(), "hardswish"),
        (torch.nn.MaxPool2d(3, 2, 1), "mirrored padding"),
        (lambda x: x[..., ::2], "a slice with a step"),
    ],
)
def test_other_risks_for_coral_are_named(branch, risk):
    with pytest.raises(detector.InputError, match=risk):
        require_mapped(trace(Branches({"odd": branch}), SIZE))


def test_names_stay_text_and_thresholds_become_filters(tmp_path):
    names = ("2 wheels", "no", "1e3", 'a: "b" #é')
    model = writing.untrained_checkpoint(tmp_path, "yolox", {"no": 0.55}, size=(64, 64), classes=names)
    path = detector.export(model=model, target="frigate", parity=False, out=tmp_path / "my #1.onnx").path
    assert labels_of(path) == dict(enumerate(names))
    assert config_of(path)["objects"] == {"track": [*names], "filters": {"no": {"min_score": 0.55, "threshold": 0.55}}}


@pytest.mark.parametrize(
    ("size", "message"), [((64, 96), "square, with image_size=96"), ((32, 32), "only 21 for 20 classes")]
)
def test_what_frigate_would_distort_is_refused(tmp_path, size, message):
    model = writing.untrained_checkpoint(tmp_path, "yolox", size=size, classes=tuple("abcdefghijklmnopqrst"))
    with pytest.raises(detector.InputError, match=message):
        detector.export(model=model, target="frigate", parity=False, out=tmp_path)

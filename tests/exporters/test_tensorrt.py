"""TensorRT's published rules, checked on the graph, and DeepStream-Yolo's parser, rebuilt from its rules."""

import configparser

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper

import detector
from detector.exporters.companions import beside
from detector.exporters.onnx_ops import OnnxOps
from tests.exporters import writing
from tests.exporters.reading import canvas_of
from tests.support import assert_same_detections, detections

KNOWN = {
    "Add", "Cast", "Clip", "Concat", "Conv", "DequantizeLinear", "Div", "Exp", "Gather", "GatherElements", "Greater",
    "Identity", "Less", "MaxPool", "Mul", "NonMaxSuppression", "Not", "QuantizeLinear", "ReduceSum", "Relu", "Reshape",
    "Resize", "ScatterElements", "Shape", "Sigmoid", "Slice", "Softmax", "Sub", "TopK", "Transpose", "Unsqueeze",
}  # fmt: skip


def broken_rules(path):
    graph, broken = onnx.load(path).graph, set()
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    writers = {name: node.op_type for node in graph.node for name in node.output}
    is_int8 = "QuantizeLinear" in writers.values()
    for node in graph.node:
        rules = {node.op_type: node.op_type in KNOWN, "uint8": graph.input[0].name not in node.input}
        rules["uint8"] |= node.op_type == "Cast" or graph.input[0].type.tensor_type.elem_type != onnx.TensorProto.UINT8
        if node.op_type.lower().endswith("quantizelinear"):
            scale, zero_point = (constants[name] for name in node.input[1:])
            rules["symmetric"] = zero_point.dtype == np.int8 and not zero_point.any() and (scale > 0).all()
        elif node.op_type == "Conv" and is_int8:
            rules["float bias"] = node.input[2] in constants and constants[node.input[2]].dtype == np.float32
            is_depthwise = any(each.name == "group" and each.i > 1 for each in node.attribute)
            rules["int8"] = is_depthwise or {writers.get(name) for name in node.input[:2]} == {"DequantizeLinear"}
        elif node.op_type == "TopK":
            rules["K"] = constants[node.input[1]].item() < 3840
        broken |= {rule for rule, holds in rules.items() if not holds}
    return broken


def nvinfer(path):
    config = configparser.ConfigParser()
    config.read(beside(path, "nvinfer.txt"))
    return config


@pytest.mark.parametrize("head", ["gridbox", "yolov8"])
def test_deepstreams_int8_is_symmetric_and_keeps_the_map(exported, head):
    file = exported(head, "onnx", target="deepstream", precision="int8")
    assert not broken_rules(file.path) and file.parity["file"]["operators"]["QuantizeLinear"] > 30
    assert file.parity["map_kept"] >= 0.95 and file.parity["target"] == "deepstream"
    keys = nvinfer(file.path)["property"]
    assert (keys["network-mode"], keys["model-engine-file"]) == ("1", f"{file.path.name}_b1_gpu0_int8.engine")


@pytest.mark.parametrize(("symmetric", "broken"), [(True, set()), (False, {"symmetric", "float bias"})])
def test_a_file_with_nms_is_within_the_limits(tmp_path, few_shapes, symmetric, broken):
    keys = {"target": "detections", "precision": "int8", "max_detections": 1000, "calibration_images": 1}
    model = writing.untrained_checkpoint(tmp_path, "yolo", size=(192, 192))
    path = detector.export(model=model, symmetric=symmetric, data=few_shapes, parity=False, out=tmp_path, **keys).path
    assert broken_rules(path) == broken


@pytest.mark.parametrize("shape", [(9000,), (2, 9000)])
def test_rounds_of_topk_equal_one(shape):
    ops, scores = OnnxOps(11), np.random.default_rng(0).random(shape, np.float32).round(2)
    source = ops.input("scores", np.float32, shape)
    model = ops.model(source, dict(zip(("best", "indices"), ops.top(source, 8000), strict=True)))
    best, indices = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"scores": scores})
    np.testing.assert_array_equal(indices, np.argsort(-scores, kind="stable")[..., :8000])
    np.testing.assert_array_equal(best, np.take_along_axis(scores, indices, -1))


@pytest.mark.parametrize("head", ["yolo", "yolox", "yolov8", "toy"])
def test_deepstream_yolos_parser_gives_our_boxes(exported, trained, val_images, head):
    path, model = exported(head, "onnx", target="deepstream", parity=False).path, detector.load(trained(head))
    keys, canvas = nvinfer(path)["property"], canvas_of(val_images[0], model)
    assert not broken_rules(path) and keys["parse-bbox-func-name"] == "NvDsInferParseYolo"
    planes = canvas[None].transpose(0, 3, 1, 2) * np.float32(keys["net-scale-factor"])
    ((rows,),) = onnxruntime.InferenceSession(path).run(None, {"input": planes})
    rows = rows[rows[:, 4] >= 0.1]
    found = detections(rows[:, :4].clip(0, [128, 96] * 2), rows[:, 4], rows[:, 5])
    assert len(found) > 0
    assert_same_detections(found, model.predict(canvas, merge="none", confidence=0.1), 0.05, 1e-3)


@pytest.mark.parametrize("size", [[32, 32], [160, 96]])
def test_the_parsers_rows_at_any_batch_and_size(exported, trained, val_images, size):
    file = exported("yolox", "onnx", target="deepstream", dynamic=True, parity=False)
    ours, theirs = (detector.load(each, image_size=size) for each in (trained("yolox"), file))
    for found, path in zip(theirs.predict_all(val_images[:5], confidence=0.01), val_images, strict=False):
        assert_same_detections(found, ours.predict(path, confidence=0.01), 0.05, 1e-3)


def test_the_config_has_thresholds_by_class(tmp_path):
    model = writing.untrained_checkpoint(tmp_path, "yolo", {"b": 0.6})
    config = nvinfer(detector.export(model=model, target="deepstream", parity=False, out=tmp_path).path)
    assert config["class-attrs-1"] == {**config["class-attrs-all"], "pre-cluster-threshold": "0.6"}
    assert (config["property"]["maintain-aspect-ratio"], config["property"]["cluster-mode"]) == ("1", "2")

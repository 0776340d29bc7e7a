"""Files that our exporter did not write: built here from ONNX's and TensorFlow's own operators."""

import numpy as np
import pytest
from onnx import helper

import detector
from tests.runtime.tiny_files import constant_onnx, save_onnx

NAMES = ["person", "bag", "face"]
# Each cell averages its pixels. Class c fires on colour c, and reports a box of 35 px to every side.
COVERAGE_WEIGHT, COVERAGE_BIAS = 20 * np.eye(3, dtype="f4"), np.full(3, -14, "f4")


def scene():
    """Twice the input size, with a green cell at row 3, column 5."""
    pixels = np.zeros((256, 384, 3), np.uint8)
    pixels[96:128, 160:192, 1] = 255
    return pixels


def assert_finds_the_bag(path):
    model = detector.load(path, class_names=NAMES)
    found = model.predict(scene())
    assert [model.class_names[id_] for id_ in found.class_ids] == ["bag"]
    np.testing.assert_allclose(found.boxes, [[91, 27, 231, 167]], atol=1)


@pytest.mark.parametrize("order", [("cov", "bbox"), ("bbox", "cov")])
@pytest.mark.parametrize(
    ("layout", "dtype"), [("NCHW", "float32"), ("NHWC", "float32"), ("NHWC", "uint8"), ("NCHW", "int8")]
)
def test_peoplenet_onnx(tmp_path, order, layout, dtype):
    into, back = ([0, 3, 1, 2], [0, 2, 3, 1]) if layout == "NHWC" else ([0, 1, 2, 3],) * 2
    nodes = [
        helper.make_node("Identity", ["input"], ["real"])
        if dtype == "float32"
        else helper.make_node("DequantizeLinear", ["input", "scale", "zero"], ["real"]),
        helper.make_node("Transpose", ["real"], ["planes"], perm=into),
        helper.make_node("AveragePool", ["planes"], ["cells"], kernel_shape=[16, 16], strides=[16, 16]),
        helper.make_node("Conv", ["cells", "cov_w", "cov_b"], ["logits"]),
        helper.make_node("Sigmoid", ["logits"], ["cov_planes"]),
        helper.make_node("Conv", ["cells", "box_w", "box_b"], ["bbox_planes"]),
        *(helper.make_node("Transpose", [f"{name}_planes"], [name], perm=back) for name in order),
    ]
    constants = {
        "cov_w": COVERAGE_WEIGHT[..., None, None],
        "cov_b": COVERAGE_BIAS,
        "box_w": np.zeros((12, 3, 1, 1), "f4"),
        "box_b": np.ones(12, "f4"),
    }
    constants |= {"scale": np.float32(1 / 255), "zero": np.int8(-128) if dtype == "int8" else np.uint8(0)}
    shape = ["batch", 128, 192, 3] if layout == "NHWC" else ["batch", 3, 128, 192]
    inputs = [helper.make_tensor_value_info("input", helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)]
    assert_finds_the_bag(save_onnx(tmp_path / "peoplenet.onnx", nodes, inputs, order, constants))


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8"])
def test_peoplenet_tflite(tmp_path, dtype):
    import tensorflow as tf

    @tf.function(input_signature=[tf.TensorSpec((1, 128, 192, 3))], autograph=False)
    def network(images):
        cells = tf.nn.avg_pool2d(images, 16, 16, "VALID")
        coverage = tf.sigmoid(tf.nn.conv2d(cells, COVERAGE_WEIGHT[None, None], 1, "VALID") + COVERAGE_BIAS)
        return tf.nn.conv2d(cells, np.full((1, 1, 3, 12), 0.001, "f4"), 1, "VALID") + np.ones(12, "f4"), coverage

    converter = tf.lite.TFLiteConverter.from_concrete_functions([network.get_concrete_function()], tf.Module())
    if dtype != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([np.full((1, 128, 192, 3), value, "f4")] for value in (0, 1.2))
        converter.inference_input_type = tf.as_dtype(dtype)
    (tmp_path / "peoplenet.tflite").write_bytes(converter.convert())
    assert_finds_the_bag(tmp_path / "peoplenet.tflite")


def test_yolov5_onnx(tmp_path):
    rows = np.zeros((1, 252, 7), "f4")
    rows[0, 100] = 32, 32, 20, 10, 0.9, 0.1, 0.8
    model = detector.load(constant_onnx(tmp_path / "yolov5.onnx", {"output0": rows}, {"names": "{0: 'cat', 1: 'dog'}"}))
    found = model.predict(np.zeros((64, 128, 3), np.uint8))
    assert (model.class_names, found.class_ids.tolist(), found.boxes.tolist()) == (
        ["cat", "dog"],
        [1],
        [[44, 22, 84, 42]],
    )
    assert found.scores.tolist() == pytest.approx([0.72])


def test_an_anchor_free_yolo_file_is_refused_rather_than_misread(tmp_path):
    with pytest.raises(detector.InputError, match="no model card"):
        detector.load(constant_onnx(tmp_path / "yolov8.onnx", {"output0": np.zeros((1, 84, 84))}))

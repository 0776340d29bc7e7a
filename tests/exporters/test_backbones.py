"""Each backbone and each head, as a checkpoint and in both formats, against the plain module."""

import itertools
import pickle
import pickletools
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
import tensorflow as tf
import torch

import detector
from detector.exporters.inspection import inspect_file
from detector.exporters.onnx_file import onnx_content
from detector.exporters.targets import Blueprint
from detector.exporters.tensorflow.conversion import lower
from detector.graph.folding import for_export
from detector.graph.fusion import fused
from detector.graph.tracing import trace
from detector.models.arrays import as_input
from detector.quantization.calibration import calibrate
from detector.runtime.exported import open_backend
from tests.exporters.writing import write_tflite
from tests.support import BACKBONES, OWN_HEADS, untrained

CANVASES = np.random.default_rng(0).integers(0, 256, (4, 64, 96, 3), np.uint8)
# These differ from a smaller member of their family only in width and depth.
LARGER = ("csp_m", "csp_l", "csp_x", "resnet34")
PAIRS = list(zip([name for name in BACKBONES if name not in LARGER], itertools.cycle(OWN_HEADS)))


def lively(head, backbone, **choices):
    """Random weights with real statistics, so that the maps depend on the image and on every layer."""
    torch.manual_seed(0)
    network, card, _ = untrained(head, backbone, **choices)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            torch.nn.init.uniform_(layer.weight, 0.2, 0.6)
    with torch.no_grad():
        network.train()(as_input(CANVASES))
    return network.eval().requires_grad_(False), card


def blueprint(network, card, file_format, precision="fp32"):
    return Blueprint(card, network.coder, file_format, precision, "int8", 0.001, opset=None, dynamic=False)


def assert_same_maps(maps, network, canvases=CANVASES[:1]):
    assert list(maps) == list(network.coder.maps)
    for name, expected in network(as_input(canvases)).items():
        assert expected.std() > 1e-3
        np.testing.assert_allclose(maps[name], expected, atol=1e-3)


def assert_onnx_is_the_network(path, network, plan, canvases=CANVASES[:1]):
    path.write_bytes(onnx_content(network, plan, None))
    outputs = open_backend(path, 1).run(canvases)
    assert_same_maps({name: each.real() for name, each in outputs.items()}, network, canvases)


@pytest.mark.parametrize(
    ("backbone", "head", "spec"),
    [*((*pair, {}) for pair in PAIRS), ("timm", "gridbox", {"name": "tf_mobilenetv3_small_075"})],
)
def test_a_network_is_the_same_fused_and_in_both_formats(tmp_path, backbone, head, spec):
    network, card = lively(head, backbone, spec=spec)
    module = fused(network, (32, 64))  # not the size that it is then given
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in module.modules())
    assert_same_maps({name: each.detach() for name, each in module(as_input(CANVASES[:1])).items()}, network)

    plan = replace(blueprint(network, card, "onnx"), dynamic=True)
    assert_onnx_is_the_network(tmp_path / "model.onnx", network, plan, CANVASES[:2].transpose(0, 2, 1, 3))
    (tmp_path / "model.onnx").unlink()  # the large ones add up

    # The converter is slow, so this stops just before it. The operators' own tests go through it.
    maps = lower(for_export(trace(network, card.image_size)), tf.constant(CANVASES[:1] / 255, "float32"), {})
    assert_same_maps({name: np.transpose(each, (0, 3, 1, 2)) for name, each in maps.items()}, network)


def test_a_backbone_with_other_operators_runs_and_exports_as_float_onnx_only(tmp_path, val_images):
    network, card = lively("gridbox", "timm", spec={"name": "test_convnext"})
    assert_same_maps(fused(network, card.image_size)(as_input(CANVASES[:1])), network)
    plan = replace(blueprint(network, card, "onnx"), dynamic=True)
    assert_onnx_is_the_network(tmp_path / "model.onnx", network, plan, CANVASES[:2].transpose(0, 2, 1, 3))
    assert [each.version for each in onnx.load(tmp_path / "model.onnx").opset_import] in ([17], [18])
    with pytest.raises(detector.InputError, match=r"layer backbone\.body\.stem_1 uses the operator permute"):
        calibrate(network, card, val_images[:1])


@pytest.mark.parametrize(
    ("backbone", "head"),
    [("csp_n", "yolo"), ("resnet18", "gridbox"), ("mobilenetv2", "yolov8"), ("yolox_nano", "yolox")],
)
def test_vela_puts_every_operator_of_a_raw_int8_file_on_the_npu(tmp_path, val_images, backbone, head):
    network, card = lively(head, backbone)
    ranges = calibrate(network, card, val_images[:1]).ranges
    path = write_tflite(tmp_path / "model.tflite", network, blueprint(network, card, "tflite", "int8"), ranges)
    contents = inspect_file(path)
    assert contents.float_tensors == 0
    assert not {"TRANSPOSE", "PADV2", "MIRROR_PAD", "CUSTOM"} & set(contents.operators)
    vela = subprocess.run(
        [sys.executable, "-m", "ethosu.vela", path, "--output-dir", tmp_path],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "CPU operators = 0 " in vela.stdout


@pytest.mark.parametrize("backbone", ["yolo11n", "resnet18", "toy"])
def test_the_converters_request_holds_nothing_of_torch(backbone):
    """Reading one such object would make TensorFlow's process import torch, which takes seconds."""
    network, card, _ = untrained("gridbox", backbone)
    opcodes = pickletools.genops(pickle.dumps(for_export(trace(network, card.image_size))))
    assert not [name for _, name, _ in opcodes if isinstance(name, str) and name.startswith("torch")]

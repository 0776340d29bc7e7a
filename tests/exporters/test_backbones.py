"""Every backbone with every head, in both formats, against the plain torch network."""

import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
import torch
from detector.models.compiled_backend import CompiledBackend

import detector
from detector.exporters.inspection import inspect_file
from detector.exporters.onnx_file import write_onnx
from detector.exporters.targets import Blueprint
from detector.exporters.tensorflow.conversion import convert
from detector.exporters.tensorflow.lowering import lower
from detector.exporters.tflite_file import as_request, labelled
from detector.models import tracing
from detector.models.arrays import as_input
from detector.models.torch_backend import TorchBackend, fast_forward
from detector.quantization.calibration import calibrate
from detector.quantization.inference import fastest_backend
from detector.quantization.layout import integer_graph
from detector.runtime.exported import open_backend
from tests.support import BACKBONES, OWN_HEADS, untrained

CANVASES = np.random.default_rng(0).integers(0, 256, (4, 64, 96, 3), np.uint8)
# The converter takes up to a minute on the larger members of these families, so theirs stop just before it.
CONVERTED = ("csp_n", "resnet18", "mobilenetv4")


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
    return Blueprint(card, network.coder, file_format, precision, "int8", 0.001, 17, dynamic=False)


def write_tflite(path, network, card, ranges=None):
    """In this process, which saves starting TensorFlow each time."""
    graph, plan = (
        tracing.trace(network, card.image_size),
        blueprint(network, card, "tflite", "int8" if ranges else "fp32"),
    )
    path.write_bytes(labelled(*convert(as_request(integer_graph(graph) if ranges else graph), plan, ranges), plan))
    return path


def assert_same_maps(maps, network):
    for name, expected in network(as_input(CANVASES[:1])).items():
        assert expected.std() > 1e-3
        np.testing.assert_allclose(maps[name], expected, atol=1e-3)


def assert_runs_as_checkpoint(network, kind=CompiledBackend):
    backend = fastest_backend(network, (32, 64), None)  # not the size that it is then given
    assert isinstance(backend, kind)
    outputs = backend.for_two_callers().run(CANVASES[:2])
    assert_same_maps({name: each.real()[:1].transpose(0, 3, 1, 2) for name, each in outputs.items()}, network)


@pytest.mark.parametrize(
    ("name", "kind"), [("mobilenetv3_small_050", CompiledBackend), ("test_convnext", TorchBackend)]
)
def test_other_timm_backbones_run_as_checkpoints(name, kind):
    assert_runs_as_checkpoint(lively("gridbox", "timm", spec={"name": name})[0], kind)


@pytest.mark.parametrize("head", OWN_HEADS)
@pytest.mark.parametrize("backbone", BACKBONES)
def test_every_backbone_exports_with_every_head(tmp_path, backbone, head):
    network, card = lively(head, backbone)
    assert_same_maps(fast_forward(network, card.image_size)(as_input(CANVASES[:1])), network)

    assert_runs_as_checkpoint(network)

    write_onnx(tmp_path / "model.onnx", network, blueprint(network, card, "onnx"), None)
    outputs = open_backend(tmp_path / "model.onnx", 2).run(CANVASES[:1])
    assert_same_maps({name: each.real() for name, each in outputs.items()}, network)

    (tmp_path / "model.onnx").unlink()  # the large ones add up to gigabytes

    if backbone in CONVERTED:
        outputs = open_backend(write_tflite(tmp_path / "model.tflite", network, card), 2).run(CANVASES[:1])
        maps = {name: each.real() for name, each in outputs.items()}
    else:
        maps = lower(
            as_request(tracing.trace(network, card.image_size)), tf.constant(CANVASES[:1] / 255, "float32"), {}
        )
    assert list(maps) == list(network.coder.maps)
    assert_same_maps({name: np.transpose(each, (0, 3, 1, 2)) for name, each in maps.items()}, network)


@pytest.mark.parametrize("head", OWN_HEADS)
@pytest.mark.parametrize("backbone", ["csp_n", "resnet18", "mobilenetv2"])
def test_vela_puts_every_operator_of_a_raw_int8_file_on_the_npu(tmp_path, val_images, backbone, head):
    network, card = lively(head, backbone)
    path = write_tflite(tmp_path / "model.tflite", network, card, calibrate(network, card, val_images[:2]).ranges)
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


def test_an_operator_without_a_lowering_is_named_with_its_layer(tmp_path):
    network, card = lively("gridbox", "csp_n")
    network.backbone.stem.act = torch.nn.Softsign()
    with pytest.raises(detector.InputError, match=r"backbone\.stem\.act uses the operator abs"):
        write_tflite(tmp_path / "model.tflite", network, card)

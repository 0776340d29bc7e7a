"""Every operator's record through every lowering, in float and in int8, against the module that it was traced from."""

from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torch.nn import functional

from detector.core.card import ModelCard
from detector.exporters.inspection import inspect_file
from detector.exporters.onnx_file import onnx_content
from detector.exporters.targets import Blueprint
from detector.graph.folding import fold_batch_norms, for_export
from detector.graph.steps import Operator, UnsupportedError
from detector.graph.tracing import trace
from detector.models.arrays import as_input
from detector.models.attention import attend
from detector.quantization.ranges import affine, fixed_ranges, range_groups
from detector.quantization.simulation import simulate
from detector.runtime.exported import open_backend
from tests.exporters.writing import write_tflite

SIZE = (16, 24)
CANVAS = np.random.default_rng(0).integers(0, 256, (1, *SIZE, 3), np.uint8)
GAINS = torch.linspace(-1, 2, 8)[:, None, None]
CARD = ModelCard(("a",), SIZE, "stretch", "gridbox")


def norm(channels):
    layer = nn.BatchNorm2d(channels, eps=0.1)
    for tensor in (layer.weight, layer.bias, layer.running_mean, layer.running_var):
        nn.init.uniform_(tensor, 0.5, 1.5)
    return layer


def in_place(features):
    doubled = features * 2
    doubled.relu_()
    return doubled


def cases():
    return {
        "strided": nn.Conv2d(8, 4, 3, 2, 1),
        "depthwise": nn.Conv2d(8, 8, 3, 1, 1, groups=8),
        "dilated": nn.Conv2d(8, 4, (3, 1), padding="same", dilation=2),
        "folded": nn.Sequential(nn.Conv2d(8, 4, 1), norm(4), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)),
        "lone_norm": norm(8),
        "max_pool": nn.MaxPool2d(13, 1, 6),
        "strided_max_pool": nn.MaxPool2d(3, 2, 1),
        "average_pool": nn.AvgPool2d(3, 2, 1),
        "excitation": lambda x: x * x.mean((2, 3), keepdim=True).sigmoid(),
        "global_pool": lambda x: x + functional.adaptive_avg_pool2d(x, 1),
        "pad": nn.ZeroPad2d((0, 1, 2, 3)),
        "upsample": nn.Upsample(scale_factor=2),
        "upsample_to_size": lambda x: functional.interpolate(x, (2 * x.shape[2], 3 * x.size(3))),
        "chunk": lambda x: torch.cat(x.chunk(2, dim=1)[::-1], dim=1),
        "split": lambda x: torch.split(x, [3, 5], 1)[1],
        "channels": lambda x: x[:, x.shape[1] // 2 :],
        "every_other_cell": lambda x: x[..., ::2, 1::2],
        "with_a_fixed_range": lambda x: torch.cat([x.sigmoid(), -1 * x], 1),
        "constants": lambda x: (2 * x * GAINS - GAINS) / 3,
        "in_place": in_place,
        "relu6": lambda x: functional.relu6(x * 4),
        "hardtanh": nn.Sequential(nn.Conv2d(8, 4, 1), nn.ReLU6()),
        "leaky_relu": nn.LeakyReLU(0.1),
        "silu": nn.SiLU(),
        "hardsigmoid": nn.Hardsigmoid(),
        "hardswish": nn.Hardswish(),
        "attention": lambda x: attend(*(2 * x[..., ::4, ::4]).split([2, 2, 4], 1)),
    }


class Branches(nn.Module):
    """A stem, and then each case as an output of its own."""

    def __init__(self, branches):
        super().__init__()
        self.stem = nn.Conv2d(3, 8, 6, 2, 2)
        self.stem.weight.data *= 6
        self.branches = branches
        self.layers = nn.ModuleDict({name: each for name, each in branches.items() if isinstance(each, nn.Module)})

    def forward(self, images):
        features = self.stem(images)
        return {name: branch(features) for name, branch in self.branches.items()}


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return Branches(cases()).eval().requires_grad_(False)


@pytest.fixture(scope="module")
def ranges(network):
    graph, results = fold_batch_norms(trace(network, SIZE)), {}
    graph.run(as_input(CANVAS), lambda name, step: results.setdefault(name, step.in_torch(torch)))
    ranges = fixed_ranges(graph)
    for group in range_groups(graph):
        values = torch.cat([torch.zeros(1), *(results[name].flatten() for name in group)])
        scale, zero_point = affine(float(values.min()), float(values.max()))
        ranges |= dict.fromkeys(group, ((-128 - zero_point) * scale, (127 - zero_point) * scale))
    return ranges


def blueprint(precision, opset=None, dynamic=False):
    return Blueprint(CARD, SimpleNamespace(strides=(2,)), "onnx", precision, "int8", 0.001, opset, dynamic)


def run_onnx(content, images):
    session = onnxruntime.InferenceSession(content)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(None, {"images": images.numpy()}), strict=True))


def run_tflite(path):
    return {name: each.real().transpose(0, 3, 1, 2) for name, each in open_backend(path, 1).run(CANVAS).items()}


def assert_close(maps, expected, share):
    """Within a share of each map's span."""
    assert list(maps) == list(expected)
    for name, values in expected.items():
        span = float(values.max() - values.min())
        assert span > 0.1
        np.testing.assert_allclose(maps[name], values, rtol=0, atol=share * span, err_msg=name)


def test_the_cases_hold_every_record(network):
    assert {type(step) for step in trace(network, SIZE).steps.values()} == set(Operator.__subclasses__())


def test_in_torch(network, ranges):
    images, graph = as_input(CANVAS), fold_batch_norms(trace(network, SIZE))
    assert_close(graph.run(images, lambda _, step: step.in_torch(torch)), network(images), 1e-5)
    assert_close(simulate(network, (32, 32), ranges)(images), network(images), 0.08)  # traced at another size


@pytest.mark.parametrize(("opset", "dynamic"), [*((opset, False) for opset in range(11, 21)), (11, True), (20, True)])
def test_in_onnx(network, opset, dynamic):
    images = torch.rand(2, 3, 40, 32) if dynamic else as_input(CANVAS)
    assert_close(
        run_onnx(onnx_content(network, blueprint("fp32", opset, dynamic), None), images), network(images), 1e-5
    )


def test_in_fp16_onnx(network):
    images = as_input(CANVAS)
    assert_close(run_onnx(onnx_content(network, blueprint("fp16"), None), images), network(images), 0.01)


@pytest.mark.parametrize(("opset", "dynamic"), [(13, False), (17, True), (20, False)])
def test_in_int8_onnx(network, ranges, opset, dynamic):
    images, content = as_input(CANVAS), onnx_content(network, blueprint("int8", opset, dynamic), ranges)
    assert_close(run_onnx(content, images), simulate(network, SIZE, ranges)(images), 0.03)


def test_in_tflite(network, tmp_path):
    path = write_tflite(tmp_path / "model.tflite", network, blueprint("fp32"))
    assert_close(run_tflite(path), network(as_input(CANVAS)), 1e-5)


def test_in_int8_tflite(network, ranges, tmp_path):
    path = write_tflite(tmp_path / "model.tflite", network, blueprint("int8"), ranges)
    assert inspect_file(path).float_tensors == 0
    assert_close(run_tflite(path), simulate(network, SIZE, ranges)(as_input(CANVAS)), 0.03)


@pytest.mark.parametrize(
    ("branch", "fault"),
    [
        (nn.Softsign(), r"layers\.odd uses the operator softsign"),
        (lambda x: torch.add(x, x, alpha=2), "add with unusual arguments"),
        (nn.Upsample(scale_factor=2, mode="bilinear"), "interpolate with other than nearest"),
        (nn.MaxPool2d(3, 2, ceil_mode=True), "max_pool2d with ceil_mode"),
        (lambda x: x if x.sum() > 0 else -x, "cannot be traced"),
    ],
)
def test_a_call_without_a_record_is_refused_by_name(branch, fault):
    network = Branches({"odd": branch})
    with pytest.raises(UnsupportedError, match=fault):
        for_export(trace(network, SIZE))
    assert network.training and network.stem.training

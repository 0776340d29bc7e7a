"""int8 in ONNX's QDQ form: integer weights, and a QuantizeLinear and a DequantizeLinear at each range."""

from typing import Any

import numpy as np
import torch

from detector.exporters.onnx_ops import OnnxOps, Value
from detector.graph.operators import Convolution
from detector.graph.steps import INPUT, Graph, Operator
from detector.models.checkpoint import Ranges
from detector.quantization.ranges import NARROW_WEIGHT_LEVELS, affine, weight_levels
from detector.quantization.simulation import weight_scales


def lower_quantized(graph: Graph, ranges: Ranges, levels: int, ops: OnnxOps, images: Value) -> dict[str, Value]:
    """Narrow weights are stored as int8, which is fastest. Full ones would overflow so, and are stored as uint8."""
    weight_type, weight_zero = (np.int8, 0) if levels <= NARROW_WEIGHT_LEVELS else (np.uint8, 128)

    def rounded(name: str, values: Value) -> Value:
        if name not in ranges:
            return values
        scale, zero_point = affine(*ranges[name])
        return _round(ops, values, scale, np.uint8(zero_point + 128))

    def execute(name: str, step: Operator) -> Value:
        if isinstance(step, Convolution):
            scales = _weight_scales(step, levels)
            bias_scales = scales.ravel() * affine(*ranges[graph.steps[name].input.name])[0]
            integers = (np.round(step.weight / scales) + weight_zero).astype(weight_type)
            step.weight = _by_channel(ops, integers, scales.ravel(), weight_zero)
            step.bias = _by_channel(
                ops, np.round(step.bias / bias_scales).clip(-(2**30), 2**30).astype(np.int32), bias_scales
            )
        return rounded(name, step.in_onnx(ops))

    return graph.run(rounded(INPUT, images), execute)


def lower_symmetric(graph: Graph, ranges: Ranges, levels: int, ops: OnnxOps, images: Value) -> dict[str, Value]:
    """As TensorRT takes it: zero points of 0, biases in float, and rounding only of what a convolution reads.

    TensorRT fuses each convolution with its activation, so what lies between them need not be rounded.
    Depthwise convolutions stay in float: they do little of the work, and lose most from half a range going unused.
    """
    in_int8 = {name for name, step in graph.steps.items() if isinstance(step, Convolution) and step.weight.shape[1] > 1}

    def rounded(name: str, values: Value) -> Value:
        if in_int8.isdisjoint(graph.consumers[name]):
            return values
        return _round(ops, values, max(map(abs, ranges[name])) / 127, np.int8(0))

    def execute(name: str, step: Any) -> Value:
        if name in in_int8:
            scales = _weight_scales(step, levels)
            step.weight = _by_channel(ops, np.round(step.weight / scales).astype(np.int8), scales.ravel())
        return rounded(name, step.in_onnx(ops))

    return graph.run(rounded(INPUT, images), execute)


def _round(ops: OnnxOps, values: Value, scale: float, zero_point: np.integer) -> Value:
    grid = ops.constant(scale), ops.constant(zero_point)
    return ops("DequantizeLinear", ops("QuantizeLinear", values, *grid), *grid)


def _weight_scales(step: Convolution, levels: int) -> np.ndarray:
    return weight_scales(
        torch.from_numpy(step.weight), torch.from_numpy(step.bias), weight_levels(step, levels)
    ).numpy()


def _by_channel(ops: OnnxOps, integers: np.ndarray, scales: np.ndarray, zero_point: int = 0) -> Value:
    # ONNX Runtime before 1.30 can abort the process if the zero points are left out.
    zero_points = np.full(len(scales), zero_point, integers.dtype)
    return ops("DequantizeLinear", *map(ops.constant, (integers, scales, zero_points)), axis=0)

"""A graph that rounds as its int8 file will. Calibration and quantisation-aware training both use it."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from detector.core.card import Size
from detector.models import tracing
from detector.models.checkpoint import Ranges
from detector.models.graph import Step
from detector.models.network import Network
from detector.models.torch_backend import Forward
from detector.quantization.layout import MOVES, affine, integer_graph

WEIGHT_LEVELS = 127


def simulate(network: Network, size: Size, ranges: Ranges) -> Forward:
    """Gradients pass straight through the rounding to the network's own parameters."""
    return partial(integer_graph(tracing.trace(network, size)).run, execute=partial(_execute_rounded, ranges=ranges))


def _execute_rounded(step: Step, arguments: dict[str, Any], ranges: Ranges) -> Tensor:
    if step.kind == "conv2d":
        weight, bias = tracing.folded(step).values()
        scales = weight_scales(weight, bias)
        rounded = weight + ((weight / scales).round() * scales - weight).detach()
        result = torch.ops.aten.conv2d.default(**arguments | {"weight": rounded, "bias": bias})
    else:
        result = tracing.execute(step, arguments)
    return rounded_to(result, ranges[step.name]) if step.name in ranges and step.kind not in MOVES else result


def weight_scales(weight: Tensor, bias: Tensor) -> Tensor:
    """One for each output channel. A dead channel's is kept large enough for its bias to fit in int32."""
    largest = weight.detach().abs().amax(dim=(1, 2, 3))
    return (torch.maximum(largest, 1e-4 * bias.detach().abs()).clamp(min=1e-7) / WEIGHT_LEVELS)[:, None, None, None]


def rounded_to(values: Tensor, limits: tuple[float, float]) -> Tensor:
    return _Round.apply(values, *affine(*limits))


class _Round(torch.autograd.Function):
    """As torch.fake_quantize_per_tensor_affine, in vectorised passes that run on every device."""

    @staticmethod
    def forward(context: Any, values: Tensor, scale: float, zero_point: int) -> Tensor:
        context.limits = (-128 - zero_point) * scale, (127 - zero_point) * scale
        context.save_for_backward(values)
        return values.mul(1 / scale).round_().clamp_(-128 - zero_point, 127 - zero_point).mul_(scale)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.hardtanh_backward(gradient, *context.saved_tensors, *context.limits), None, None

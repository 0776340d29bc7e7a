"""A network that rounds as its int8 file will: what quantisation-aware training trains, and its checkpoint runs."""

from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from detector.core.card import Size
from detector.graph.folding import folded_weights
from detector.graph.operators import Convolution
from detector.graph.steps import Operator
from detector.graph.tracing import trace
from detector.models.checkpoint import Ranges
from detector.models.torch_backend import Forward
from detector.quantization.equalization import equalized
from detector.quantization.ranges import WEIGHT_LEVELS, affine, only_copies


def simulate(network: nn.Module, size: Size, ranges: Ranges) -> Forward:
    """Gradients pass straight through the rounding to the network's parameters. Other sizes are traced as they come."""
    graph_for = cache(lambda size: equalized(trace(network, size), ranges))
    rounded = {name for name in graph_for(size).steps if name in ranges and not only_copies(graph_for(size), name)}

    def execute(name: str, step: Operator) -> Tensor:
        if isinstance(step, Convolution):
            weight, step.bias = folded_weights(step)
            scales = weight_scales(weight, step.bias)
            step.weight = weight + ((weight / scales).round() * scales - weight).detach()
        return rounded_to(step.in_torch(torch), ranges[name]) if name in rounded else step.in_torch(torch)

    return lambda images: graph_for(tuple(images.shape[2:])).run(images, execute)


def weight_scales(weight: Tensor, bias: Tensor, levels: int = WEIGHT_LEVELS) -> Tensor:
    """One for each output channel. A dead channel's is kept large enough for its bias to fit in int32."""
    largest = weight.detach().abs().amax(dim=(1, 2, 3))
    return (torch.maximum(largest, 1e-4 * bias.detach().abs()).clamp(min=1e-7) / levels)[:, None, None, None]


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

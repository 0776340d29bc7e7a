"""Folding each BatchNorm into the weights of the convolution before it."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from detector.graph.operators import Convolution
from detector.graph.steps import Graph


@dataclass(frozen=True)
class BatchNorm:
    """The arguments of torch's `batch_norm`."""

    running_mean: Tensor
    running_var: Tensor
    weight: Tensor | None = None
    bias: Tensor | None = None
    training: bool = False
    momentum: float = 0.1
    eps: float = 1e-5

    def __post_init__(self) -> None:
        if self.training:
            raise NotImplementedError("no running statistics")

    @property
    def gain(self) -> Tensor:
        return (self.running_var + self.eps).rsqrt() * (1 if self.weight is None else self.weight)


def weight_gain(step: Convolution) -> Tensor:
    """What folding multiplies a convolution's weights by."""
    gain = step.norm.gain if step.norm else step.weight.new_ones(len(step.weight))
    gain = (gain if step.output_gain is None else gain * step.output_gain).reshape(step.groups, -1, 1)
    gain = gain if step.input_gain is None else gain * step.input_gain.reshape(step.groups, 1, -1)
    return gain.reshape(len(step.weight), -1, 1, 1)


def folded_weights(step: Convolution) -> tuple[Tensor, Tensor]:
    """The weight and the bias that do the work of a convolution, its BatchNorm and its gains."""
    bias = step.weight.new_zeros(len(step.weight)) if step.bias is None else step.bias
    if norm := step.norm:
        bias = (bias - norm.running_mean) * norm.gain + (0 if norm.bias is None else norm.bias)
    return step.weight * weight_gain(step), bias if step.output_gain is None else bias * step.output_gain


@torch.no_grad()
def fold_batch_norms(graph: Graph) -> Graph:
    """A graph with no BatchNorm, and with its own copy of every tensor."""
    steps = dict(graph.steps)
    for name, step in graph.steps.items():
        if isinstance(step, Convolution):
            weight, bias = folded_weights(step)
            step = replace(step, weight=weight, bias=bias, norm=None, input_gain=None, output_gain=None)
        steps[name] = step.mapped(lambda value: value.clone() if isinstance(value, Tensor) else value)
    return Graph(steps, graph.outputs)


def for_export(graph: Graph) -> Graph:
    """The graph as the ONNX and TensorFlow lowerings take it: folded, and with NumPy's arrays for torch's."""
    steps = {
        name: step.mapped(lambda value: value.numpy() if isinstance(value, Tensor) else value)
        for name, step in fold_batch_norms(graph).steps.items()
    }
    return Graph(steps, graph.outputs)

"""Recording a network's operators as a graph, and running them in torch.

One real forward pass is recorded. torch.export gives the same list, but adds three seconds to every load.
"""

from collections import Counter
from dataclasses import replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

from detector.core.card import Size
from detector.models.graph import INPUT, Graph, Ref, Step

PASS_THROUGH = {"dropout", "contiguous", "alias", "detach"}


def trace(network: nn.Module, size: Size) -> Graph:
    """The network in evaluation mode. Steps refer to its live parameters, so they can be trained."""
    device = next(network.parameters()).device
    recorder, modes, hooks = _Recorder(), {layer: layer.training for layer in network.modules()}, []
    for name, layer in network.named_modules():
        hooks.append(layer.register_forward_pre_hook(lambda *_, name=name: recorder.layers.append(name)))
        hooks.append(layer.register_forward_hook(lambda *_: recorder.leave_layer()))
    try:
        # Inference mode keeps operators such as conv2d whole instead of decomposing them.
        with torch.inference_mode(), torch.autocast(device.type, enabled=False):
            images = torch.zeros(1, *size, 3, device=device).permute(0, 3, 1, 2)
            recorder.results[images] = INPUT
            with recorder:
                maps = network.eval()(images)
    finally:
        for hook in hooks:
            hook.remove()
        for layer, training in modes.items():
            layer.training = training
    return _attach_norms(Graph(recorder.steps, {name: recorder.results[tensor] for name, tensor in maps.items()}))


def execute(step: Step, arguments: dict[str, Any]) -> Tensor:
    if step.norm:
        arguments = arguments | folded(step)
    return _operator(step.operator)(**arguments)


def folded(step: Step) -> dict[str, Tensor]:
    """A convolution's weight and bias, with its BatchNorm folded in."""
    weight, bias, norm = step.arguments["weight"], step.arguments["bias"], step.norm
    if bias is None:
        bias = weight.new_zeros(len(weight))
    if norm:
        gain = (norm["running_var"] + norm["eps"]).rsqrt() * _or(norm["weight"], 1)
        weight, bias = (
            weight * gain[:, None, None, None],
            (bias - norm["running_mean"]) * gain + _or(norm["bias"], 0),
        )
    return {"weight": weight, "bias": bias}


@torch.no_grad()
def fold(graph: Graph) -> Graph:
    """A graph with its own copy of each convolution's weights, and no BatchNorm."""
    steps = []
    for step in graph.steps:
        if step.kind == "conv2d":
            weights = {name: tensor.clone() for name, tensor in folded(step).items()}
            step = replace(step, arguments=step.arguments | weights, norm=None)
        steps.append(step)
    return Graph(steps, graph.outputs)


class _Recorder(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.steps: list[Step] = []
        self.results: dict[Tensor, str] = {}
        self.layers: list[str] = []
        self._uses: Counter[str] = Counter()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the guard would import the whole compiler

    def leave_layer(self) -> None:
        self.layers.pop()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        schema = func._schema.arguments
        given = dict(zip((argument.name for argument in schema), args, strict=False)) | (kwargs or {})
        arguments = {each.name: self._refer(given.get(each.name, each.default_value)) for each in schema}
        result = func(*args, **(kwargs or {}))

        kind, _, overload = func.__name__.partition(".")
        kind = kind.removesuffix("_")  # in place or not, a step gives a new result
        name = f"{self.layers[-1]}:{kind}"
        step = Step(name + "'" * self._uses[name], f"{kind}.{overload}", arguments)
        if step.inputs and kind in PASS_THROUGH:
            self.results[result] = step.inputs[0]
        elif step.inputs:  # what depends on weights alone is a constant
            self._uses[name] += 1
            self.steps.append(step)
            for tensor in result if isinstance(result, tuple | list) else [result]:
                self.results[tensor] = step.name
        return result

    def _refer(self, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [self._refer(item) for item in value]
        return Ref(self.results[value]) if isinstance(value, Tensor) and value in self.results else value


def _attach_norms(graph: Graph) -> Graph:
    """Each BatchNorm joins the convolution before it, or else becomes a depthwise one of its own."""
    steps: dict[str, Step] = {}
    for step in graph.steps:
        if step.kind == "batch_norm":
            source = steps.get(step.inputs[0])
            if source and source.kind == "conv2d" and not source.norm and graph.only_consumer(source.name):
                arguments = steps.pop(source.name).arguments
            else:
                ones = torch.ones_like(step.arguments["running_mean"]).reshape(-1, 1, 1, 1)
                arguments = {
                    "input": step.arguments["input"],
                    "weight": ones,
                    "bias": None,
                    "groups": len(ones),
                }
                arguments |= {"stride": [1, 1], "padding": [0, 0], "dilation": [1, 1]}
            step = Step(step.name, "conv2d.default", arguments, norm=step.arguments)
        steps[step.name] = step
    return Graph(list(steps.values()), graph.outputs)


@cache
def _operator(name: str) -> Any:
    kind, _, overload = name.partition(".")
    return getattr(getattr(torch.ops.aten, kind), overload)


def _or(tensor: Tensor | None, default: float) -> Tensor | float:
    return default if tensor is None else tensor

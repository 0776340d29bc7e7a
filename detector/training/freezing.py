"""Freezing a backbone's early layers, whose large maps cost most and whose features transfer best."""

from typing import Any

import torch
from torch import Tensor, nn

from detector.core.card import Size
from detector.models.graph import INPUT, Graph, Step
from detector.models.network import Network
from detector.models.torch_backend import Forward, quick_execute
from detector.models.tracing import execute, fold, trace

PROBE_SIDE = 128


def early_layers(network: Network, stride: int) -> list[nn.Module]:
    """The backbone's layers with weights that run before its maps first get coarser than the stride."""
    layers: list[nn.Module] = []
    strides = [0]

    def note(layer: nn.Module, _: object, output: Tensor) -> None:
        side = min(output.shape[1:3] if isinstance(layer, nn.LayerNorm | nn.Linear) else output.shape[2:], default=1)
        if side > 1:  # a squeeze-and-excite layer's 1×1 map tells nothing of the stride
            strides.append(max(strides[-1], round(PROBE_SIDE / side)))
        if strides[-1] <= stride:
            layers.append(layer)

    weighted = [layer for layer in network.backbone.modules() if list(layer.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(note) for layer in weighted]
    with torch.no_grad():
        network.backbone.eval()(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
    for hook in hooks:
        hook.remove()
    return layers


def freeze(network: Network, stride: int) -> None:
    """Leaves the network in training mode, except that a frozen BatchNorm keeps its statistics too."""
    frozen = early_layers(network, stride) if stride else []
    network.train()
    for layer in frozen:
        layer.requires_grad_(False).eval()


def with_frozen_layers_folded(network: Network, size: Size) -> Forward:
    """The training network, with its frozen layers run as in prediction. That saves a pass over the largest maps."""
    graph, frozen = trace(network.backbone, size), {INPUT}
    if not graph.is_plain:
        return network.forward
    for step in graph.steps:
        tensors = [*step.arguments.values(), *(step.norm or {}).values()]
        if frozen.issuperset(step.inputs) and not any(getattr(each, "requires_grad", False) for each in tensors):
            frozen.add(step.name)
    steps = [new if new.name in frozen else old for old, new in zip(graph.steps, fold(graph).steps, strict=True)]
    graph = Graph(steps, graph.outputs)
    execute_frozen = quick_execute(graph)

    def train_step(step: Step, arguments: dict[str, Any]) -> Tensor:
        if step.name in frozen:
            return execute_frozen(step, arguments)
        if step.norm:
            convolved = torch.ops.aten.conv2d.default(**arguments)
            return torch.ops.aten.batch_norm.default(**step.norm | {"input": convolved, "training": True})
        return execute(step, arguments)

    return lambda images: network.head(network.neck(graph.run(images, train_step)))

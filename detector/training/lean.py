"""The training network on a CPU, where a backbone's large maps cost most of the time and memory."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from detector.core.card import Size
from detector.models.graph import INPUT, Graph, Step
from detector.models.heads.head import Maps
from detector.models.network import Network
from detector.models.torch_backend import Forward, quick_execute
from detector.models.tracing import execute, fold, trace

FEW_IMAGES = 2


def lean_forward(network: Network, size: Size) -> Forward:
    """Frozen layers run as they do in prediction, a few images at a time, and ReLU6 keeps no copy of its input."""
    graph = trace(network.backbone, size)
    if not graph.is_plain:
        return network.forward
    frozen = _frozen_steps(graph)
    late = Graph([step for step in graph.steps if step.name not in frozen], graph.outputs)
    handed_on = [name for name in sorted(frozen) if late.consumers[name] or name in graph.outputs.values()]
    early = fold(Graph([step for step in graph.steps if step.name in frozen], {name: name for name in handed_on}))
    predict = quick_execute(early)
    train = partial(_train_step, disposable={s.name for s in late.steps if s.norm and late.only_consumer(s.name)})

    def forward(images: Tensor) -> Maps:
        parts = [early.run(few, predict) for few in images.split(FEW_IMAGES)]
        known = {name: torch.cat([part.pop(name) for part in parts]) for name in handed_on}
        return network.head(network.neck(late.resume(known, train)))

    return forward


def _train_step(step: Step, arguments: dict[str, Any], disposable: set[str]) -> Tensor:
    if step.norm:
        convolved = torch.ops.aten.conv2d.default(**arguments)
        return torch.ops.aten.batch_norm.default(**step.norm | {"input": convolved, "training": True})
    if step.kind in ("relu", "hardtanh") and step.inputs[0] in disposable:
        return _ClampInPlace.apply(arguments["self"], arguments.get("min_val", 0), arguments.get("max_val", torch.inf))
    return execute(step, arguments)


def _frozen_steps(graph: Graph) -> set[str]:
    """Those that no gradient reaches."""
    frozen = {INPUT}
    for step in graph.steps:
        tensors = [*step.arguments.values(), *(step.norm or {}).values()]
        if frozen.issuperset(step.inputs) and not any(getattr(each, "requires_grad", False) for each in tensors):
            frozen.add(step.name)
    return frozen


class _ClampInPlace(torch.autograd.Function):
    """The result shows which values were clamped as well as the input does."""

    @staticmethod
    def forward(context: Any, values: Tensor, low: float, high: float) -> Tensor:
        context.limits = low, high
        context.mark_dirty(values)
        context.save_for_backward(values.clamp_(low, high))
        return values

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return torch.ops.aten.hardtanh_backward(gradient, *context.saved_tensors, *context.limits), None, None

"""Time, arithmetic and parameters, layer by layer."""

import statistics
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from detector.core.card import Size
from detector.models.arrays import as_input
from detector.models.layers import Conv
from detector.models.network import Network

DEPTH = 4  # of a layer's dotted name: backbone.stages.1.0
RUNS = 10


@dataclass(frozen=True)
class LayerCost:
    layer: str
    ms: float
    flops: int
    parameters: int


@torch.no_grad()
def profile_layers(network: Network, size: Size) -> list[LayerCost]:
    """In the order that they run, on the CPU, with BatchNorm not yet folded."""
    layers, images = _rows(network, ""), as_input(np.zeros((1, *size, 3), np.uint8))
    inputs: dict[str, Any] = {}
    hooks = [
        layer.register_forward_pre_hook(lambda _, given, name=name: inputs.update({name: given}))
        for name, layer in layers.items()
    ]
    network(images)
    for hook in hooks:
        hook.remove()
    return [_cost(name, layers[name], given) for name, given in inputs.items()]


def _rows(module: nn.Module, name: str) -> dict[str, nn.Module]:
    is_container = isinstance(module, nn.ModuleList | nn.ModuleDict | nn.Sequential) and not isinstance(module, Conv)
    opens = is_container or name in ("", "backbone", "backbone.body", "neck", "head")
    if not opens or (name.count(".") + 1 >= DEPTH and not isinstance(module, nn.ModuleList)):
        return {name: module}
    children = (_rows(child, f"{name}.{key}".lstrip(".")) for key, child in module.named_children())
    return {key: layer for rows in children for key, layer in rows.items()}


def _cost(name: str, layer: nn.Module, given: tuple[Tensor, ...]) -> LayerCost:
    with FlopCounterMode(display=False) as counter:
        layer(*given)
    times = []
    for _ in range(RUNS):
        started = time.perf_counter()
        layer(*given)
        times.append(time.perf_counter() - started)
    parameters = sum(parameter.numel() for parameter in layer.parameters())
    return LayerCost(name, 1000 * statistics.median(times), counter.get_total_flops(), parameters)

"""Checkpoints, run by torch with BatchNorm folded and activations applied in place."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from detector.coding.decoding import Output
from detector.core.card import Size
from detector.models.arrays import as_input
from detector.models.graph import Execute, Graph, Step
from detector.models.heads.head import Maps
from detector.models.network import Network
from detector.models.tracing import execute, fold, trace
from detector.runtime.backends.base import Backend

Forward = Callable[[Tensor], Maps]

ACTIVATIONS = {"silu", "relu", "hardswish", "hardtanh"}
BATCH_PIXELS = {"cpu": 4 * 320 * 320, "cuda": 16 * 640 * 640, "mps": 8 * 640 * 640}


class TorchBackend(Backend):
    fixed_size: Size | None = None
    channels_last = True

    def __init__(self, forward: Forward, device: torch.device, size: Size) -> None:
        self._forward = forward
        self._device = device
        self.batch_size = max(1, BATCH_PIXELS.get(device.type, 0) // (size[0] * size[1]))

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        with torch.inference_mode(), torch.autocast(self._device.type, enabled=False):
            maps = self._forward(as_input(canvases, self._device))
            return {name: Output(values.permute(0, 2, 3, 1).cpu().numpy()) for name, values in maps.items()}


def best_device() -> torch.device:
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def fast_forward(network: Network, size: Size) -> Forward:
    """What the network computes in evaluation mode, as its weights are now."""
    graph = trace(network, size)
    if not graph.is_plain:
        return network.eval()
    graph = fold(graph)
    return partial(graph.run, execute=quick_execute(graph))


def quick_execute(graph: Graph) -> Execute:
    """For the steps of a folded graph that need no gradients."""
    disposable = {step.name for step in graph.steps if step.kind == "conv2d" and graph.only_consumer(step.name)}
    return partial(_execute_quickly, disposable=disposable)


def _execute_quickly(step: Step, arguments: dict[str, Any], disposable: set[str]) -> Tensor:
    if step.kind == "conv2d" and arguments["input"].is_cpu and _is_pointwise(arguments):
        # As a matrix product, which starts sooner than oneDNN's convolution.
        pixels, weight = arguments["input"].permute(0, 2, 3, 1), arguments["weight"].flatten(1)
        return functional.linear(pixels, weight, arguments["bias"]).permute(0, 3, 1, 2)
    if step.kind in ACTIVATIONS and step.inputs[0] in disposable:
        return getattr(torch.ops.aten, f"{step.kind}_").default(*arguments.values())
    return execute(step, arguments)


def _is_pointwise(given: dict[str, Any]) -> bool:
    return {*given["weight"].shape[2:], *given["stride"], given["groups"]} == {1} and not any(given["padding"])

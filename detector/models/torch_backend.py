"""Checkpoints, run by torch with BatchNorm folded and, on x86, activations fused into convolutions."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detector.coding.decoding import Output
from detector.core.card import Size
from detector.models.arrays import as_input
from detector.models.graph import Graph, Step
from detector.models.heads.head import Maps
from detector.models.network import Network
from detector.models.tracing import execute, fold, trace

Forward = Callable[[Tensor], Maps]

# A graph of these alone holds no size, so one trace serves every batch and shape.
SHAPE_FREE = {
    "conv2d", "silu", "relu", "relu6", "hardtanh", "hardswish", "hardsigmoid", "sigmoid",
    "add", "mul", "cat", "mean", "max_pool2d", "upsample_nearest2d",
}  # fmt: skip
ONEDNN_ACTIVATIONS = {"silu": "swish", "relu": "relu", "hardswish": "hardswish", "hardtanh": "hardtanh"}
BATCH_PIXELS = {"cpu": 4 * 320 * 320, "cuda": 16 * 640 * 640, "mps": 8 * 640 * 640}


class TorchBackend:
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
    if not {step.kind for step in graph.steps} <= SHAPE_FREE:
        return network.eval()
    graph = fold(graph)
    on_x86 = (
        torch.backends.cpu.get_cpu_capability().startswith("AVX") and torch.backends.mkldnn.is_available()
    )
    if on_x86 and next(network.parameters()).is_cpu:
        return partial(_fuse(graph).run, execute=_execute_fused)
    return partial(graph.run, execute=execute)


def _fuse(graph: Graph) -> Graph:
    """Each convolution and its activation become one call to oneDNN, on weights packed beforehand."""
    steps: dict[str, Step] = {}
    for step in graph.steps:
        if step.kind == "conv2d":
            given, after = step.arguments, graph.only_consumer(step.name)
            fused = after if after and after.kind in ONEDNN_ACTIVATIONS else None
            geometry = given["padding"], given["stride"], given["dilation"], given["groups"]
            weight = torch.ops.mkldnn._reorder_convolution_weight(given["weight"], *geometry)
            limits = (
                [fused.arguments[key] for key in ("min_val", "max_val") if key in fused.arguments]
                if fused
                else []
            )
            constants = (
                weight,
                given["bias"],
                *geometry,
                ONEDNN_ACTIVATIONS[fused.kind] if fused else "none",
                limits,
                "",
            )
            arguments = {"input": given["input"], "constants": constants}
            step = replace(step, name=(fused or step).name, arguments=arguments)
        steps.setdefault(step.name, step)
    return Graph(list(steps.values()), graph.outputs)


def _execute_fused(step: Step, arguments: dict[str, Any]) -> Tensor:
    if "constants" in arguments:
        return torch.ops.mkldnn._convolution_pointwise.default(arguments["input"], *arguments["constants"])
    return execute(step, arguments)

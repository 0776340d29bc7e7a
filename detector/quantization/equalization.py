"""A range for each channel, where one range for a whole SiLU layer would drown its small channels.

int8 runtimes allow one range for a tensor. So the layer's convolution divides each channel by its highest value, and
the convolutions that read it multiply that back. Only the sigmoid needs the true values, which costs one more operator.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from detector.graph.operators import Convolution
from detector.graph.steps import Graph, Result, kind_of
from detector.models.checkpoint import Ranges
from detector.quantization.histogram import CLIPPING_COST, EVEN_SHARE

SILU_REACH = 6.3  # beyond this, on either side, an int8 sigmoid is 0 or 1
TOPS = 2 ** (torch.arange(-6, 40) / 4)  # the candidates for a channel's highest value
DEPTHS = (1, 1 / 2, 1 / 4, 1 / 8, 1 / 16)  # and for a layer's lowest values, as a share of the highest
WORTHWHILE = 0.1  # a layer is equalised if that removes this share of the error that is left


@dataclass
class ChannelStatistics:
    lowest: Any = 0
    weights: Any = 0  # (channels, tops): the importance of the values that are nearest to each top

    def add(self, values: Tensor, gradient: Tensor) -> None:
        values, importance = (each[0].flatten(1) for each in (values, gradient.square()))
        self.lowest = values.amin(1).clamp(min=-SILU_REACH).clamp(max=self.lowest)
        bins = (4 * (values.clamp(TOPS[0], TOPS[-1]) / TOPS[0]).log2()).round().long()
        importance += EVEN_SHARE * importance.mean(1, keepdim=True)
        self.weights += torch.zeros(len(values), len(TOPS)).scatter_add_(1, bins, importance)

    def fit(self, by_channel: bool) -> tuple[float, float, Tensor]:
        """The least squared change in the detections, and the depth and the tops that give it."""
        weights, lowest = self.weights, self.lowest[:, None]
        if not by_channel:
            weights, lowest = weights.sum(0, keepdim=True), lowest.min()
        clipping = CLIPPING_COST * weights @ (TOPS[:, None] - TOPS).clamp(min=0).square()
        fits = []
        for depth in DEPTHS if by_channel else [-lowest / TOPS]:
            errors = clipping + weights.sum(1, keepdim=True) * ((1 + depth) * TOPS / 255) ** 2 / 12
            errors, best = errors.masked_fill(-depth * TOPS > lowest + 1e-4, torch.inf).min(1)
            fits.append((float(errors.sum()), depth, TOPS[best]))
        return min(fits, key=lambda fit: fit[0])


def silu_inputs(graph: Graph) -> list[str]:
    """The results that only a SiLU reads."""
    return [name for name, readers in graph.consumers.items() if [*map(kind_of, readers)] == ["sigmoid", "silu"]]


def channel_ranges(graph: Graph, statistics: dict[str, ChannelStatistics]) -> Ranges:
    """For the layers that gain most, by the keys NAME[CHANNEL]. `statistics` are those of the SiLUs' inputs."""
    errors = {name: each.fit(by_channel=False)[0] for name, each in statistics.items()}
    left = sum(errors.values())
    ranges: Ranges = {}
    for name in sorted(errors, key=errors.__getitem__, reverse=True):
        error, depth, tops = statistics[name].fit(by_channel=True)
        neighbours = (graph.steps.get(each) for each in (name, *graph.consumers[graph.consumers[name][-1]]))
        if errors[name] - error > WORTHWHILE * left and all(isinstance(step, Convolution) for step in neighbours):
            left -= errors[name] - error
            ranges |= {f"{name}[{index}]": (-depth * top, top) for index, top in enumerate(tops.tolist())}
    return ranges


def silu_limits(graph: Graph, ranges: Ranges) -> Ranges:
    """The values of each SiLU's input, in an equalised graph, beyond which nothing changes."""
    limits = dict.fromkeys(silu_inputs(graph), (-SILU_REACH, math.inf))
    for name in graph.steps:
        if f"{name}[0]" in ranges:
            low, high = ranges[f"{name}[0]"]
            limits |= {name: (low / high, math.inf), f"{name}.gate": (-SILU_REACH, SILU_REACH)}
    return limits


def equalized(graph: Graph, ranges: Ranges) -> Graph:
    """A graph that computes the same maps, in which each layer with ranges for its channels is equalised."""
    steps: dict[str, Any] = {}
    pending: dict[str, Any] = dict(graph.steps)
    for name in graph.steps:
        step = steps[name] = pending[name]
        if f"{name}[0]" in ranges:
            tops = step.weight.new_tensor([ranges[f"{name}[{index}]"][1] for index in range(len(step.weight))])
            steps[name] = replace(step, output_gain=1 / tops)
            steps[f"{name}.gate"] = Convolution(Result(name), tops.reshape(-1, 1, 1, 1), groups=len(tops))
            sigmoid, silu = graph.consumers[name]
            pending[sigmoid] = replace(pending[sigmoid], input=Result(f"{name}.gate"))
            for reader in graph.consumers[silu]:
                pending[reader] = replace(pending[reader], input_gain=tops)
    return Graph(steps, graph.outputs)

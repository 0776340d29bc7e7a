"""A range for each channel, where one range for a whole SiLU layer would drown its small channels.

int8 runtimes allow one range for a tensor. So the layer's convolution divides each channel by its span, and the
convolutions that read it multiply that back. Only the sigmoid needs the true values, which costs one more operator.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from detector.graph.operators import Convolution
from detector.graph.steps import Graph, Result, kind_of
from detector.models.checkpoint import Ranges

SILU_REACH = 6.3  # beyond this, on either side, an int8 sigmoid is 0 or 1
LEAST_SPAN = 0.3  # about the depth of SiLU's dip
WORTHWHILE = 0.5  # a layer is equalised if that removes this share of the error that is left


@dataclass
class ChannelStatistics:
    spans: Any = LEAST_SPAN  # each channel's largest value that matters
    importance: Any = 0

    def add(self, values: Tensor, gradient: Tensor) -> None:
        spans = torch.maximum(values.amax((0, 2, 3)), -values.amin((0, 2, 3)).clamp(min=-SILU_REACH))
        self.spans = spans.clamp(min=self.spans)
        self.importance += gradient.square().sum((0, 2, 3))

    def error(self, is_equalized: bool) -> float:
        """In proportion to the squared change that rounding makes in the detections."""
        return float(((self.spans if is_equalized else self.spans.max()) ** 2 * self.importance).sum())


def silu_inputs(graph: Graph) -> list[str]:
    """The results that only a SiLU reads."""
    return [name for name, readers in graph.consumers.items() if [*map(kind_of, readers)] == ["sigmoid", "silu"]]


def channel_ranges(graph: Graph, statistics: dict[str, ChannelStatistics]) -> Ranges:
    """For the layers that gain most, by the keys NAME[CHANNEL]. `statistics` are those of the SiLUs' inputs."""
    gains = {name: each.error(False) - each.error(True) for name, each in statistics.items()}
    left, ranges = sum(each.error(False) for each in statistics.values()), {}
    for name in sorted(gains, key=gains.__getitem__, reverse=True):
        neighbours = (graph.steps.get(each) for each in (name, *graph.consumers[graph.consumers[name][-1]]))
        if gains[name] > WORTHWHILE * left and all(isinstance(step, Convolution) for step in neighbours):
            left -= gains[name]
            ranges |= {f"{name}[{index}]": (-span, span) for index, span in enumerate(statistics[name].spans.tolist())}
    return ranges


def equalized(graph: Graph, ranges: Ranges) -> Graph:
    """A graph that computes the same maps, in which each layer with ranges for its channels is equalised."""
    steps: dict[str, Any] = {}
    pending: dict[str, Any] = dict(graph.steps)
    for name in graph.steps:
        step = steps[name] = pending[name]
        if f"{name}[0]" in ranges:
            spans = step.weight.new_tensor([ranges[f"{name}[{index}]"][1] for index in range(len(step.weight))])
            steps[name] = replace(step, output_gain=1 / spans)
            steps[f"{name}.gate"] = Convolution(Result(name), spans.reshape(-1, 1, 1, 1), groups=len(spans))
            sigmoid, silu = graph.consumers[name]
            pending[sigmoid] = replace(pending[sigmoid], input=Result(f"{name}.gate"))
            for reader in graph.consumers[silu]:
                pending[reader] = replace(pending[reader], input_gain=spans)
    return Graph(steps, graph.outputs)

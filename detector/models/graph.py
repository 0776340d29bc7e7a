"""A network as a flat list of operators: what inference, quantisation and the TFLite exporter all walk.

Nothing here imports torch, so that TensorFlow's process can read a graph.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

INPUT = "images"
PLAIN_OPERATORS = {
    "conv2d", "silu", "relu", "relu6", "hardtanh", "hardswish", "hardsigmoid", "sigmoid",
    "add", "mul", "cat", "mean", "max_pool2d", "upsample_nearest2d",
}  # fmt: skip


@dataclass(frozen=True)
class Ref:
    """Stands, among a step's arguments, for the result of the step with this name."""

    name: str


@dataclass(frozen=True)
class Step:
    name: str  # its layer's name and its operator's, such as neck.up_16.join.conv:conv2d
    operator: str  # ATen's name and overload, such as add.Tensor
    arguments: dict[str, Any]  # by ATen's names
    norm: dict[str, Any] | None = None  # a convolution's BatchNorm, not yet folded in

    @property
    def kind(self) -> str:
        return self.operator.partition(".")[0]

    @property
    def layer(self) -> str:
        return self.name.partition(":")[0]

    @property
    def is_plain(self) -> bool:
        """A common operator, in its common form."""
        given = self.arguments
        is_rare = self.operator in ("conv2d.padding", "mean.default") or given.get("alpha", 1) != 1
        return self.kind in PLAIN_OPERATORS and not is_rare and not given.get("output_size")

    @cached_property
    def inputs(self) -> list[str]:
        return [ref.name for ref in _refs(list(self.arguments.values()))]


Execute = Callable[[Step, dict[str, Any]], Any]


@dataclass(frozen=True)
class Graph:
    steps: list[Step]
    outputs: dict[str, str]  # the step behind each map

    @property
    def is_plain(self) -> bool:
        """Such a graph holds no size, so one trace serves every batch and shape."""
        return all(step.is_plain for step in self.steps)

    @cached_property
    def consumers(self) -> dict[str, list[Step]]:
        consumers = defaultdict(list)
        for step in self.steps:
            for name in dict.fromkeys(step.inputs):
                consumers[name].append(step)
        return consumers

    def only_consumer(self, name: str) -> Step | None:
        alone = len(self.consumers[name]) == 1 and name not in self.outputs.values()
        return self.consumers[name][0] if alone else None

    def run(self, images: Any, execute: Execute) -> dict[str, Any]:
        """Call `execute` with each step and its arguments filled in. Results live only as long as needed."""
        return self.resume({INPUT: images}, execute)

    def resume(self, known: dict[str, Any], execute: Execute) -> dict[str, Any]:
        """As `run`, for the later part of a graph, from the earlier part's results."""
        results = dict(known)
        for step, spent in zip(self.steps, self._spent, strict=True):
            results[step.name] = execute(step, {key: _filled(value, results) for key, value in step.arguments.items()})
            for name in spent:
                del results[name]
        return {name: results[source] for name, source in self.outputs.items()}

    @cached_property
    def _spent(self) -> list[set[str]]:
        """For each step, the results that nothing after it needs."""
        kept = set(self.outputs.values())
        return [{name for name in step.inputs if self.consumers[name][-1] is step} - kept for step in self.steps]


def _refs(value: Any) -> Iterator[Ref]:
    if isinstance(value, Ref):
        yield value
    elif isinstance(value, list):
        for item in value:
            yield from _refs(item)


def _filled(value: Any, results: dict[str, Any]) -> Any:
    if isinstance(value, Ref):
        return results[value.name]
    return [_filled(item, results) for item in value] if isinstance(value, list) else value

"""The graph, and what each of its operators states. Nothing here imports torch, so TensorFlow's process can read it."""

import copy
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property
from typing import Any, ClassVar, Self

from detector.core.errors import InputError

INPUT = "images"


class UnsupportedError(InputError):
    """A network makes a call that no operator describes."""


class Int8(Enum):
    """How an operator's result gets its int8 range."""

    FITTED = auto()  # by calibration
    SHARED = auto()  # it copies values, so it has its inputs' range
    CLAMPING = auto()  # fitted, and a convolution or sum before it needs none: the runtime clamps before it rounds
    UNIT = auto()  # 0 to 1, in the steps of 1/256 that TFLite prescribes


@dataclass(frozen=True)
class Result:
    """Stands, among an operator's fields, for the result of the step with this name."""

    name: str
    shape: tuple[int, ...] = field(default=(), repr=False)  # when it was traced


@dataclass
class Operator:
    """One record for each operator. Its fields are its form: the arguments of torch's call, by torch's names.

    `__post_init__` raises NotImplementedError for a form that a lowering lacks. A lowering is given its library,
    and finds that library's tensors in the fields. TensorFlow's are channels-last, so its file needs no transposes.
    """

    kind: ClassVar[str]  # ends its steps' names, under which QAT checkpoints store their ranges
    calls: ClassVar[tuple[str, ...]] = ()  # the names of the torch functions and methods that it stands for
    int8: ClassVar[Int8] = Int8.FITTED

    input: Any

    def in_torch(self, torch: Any, /) -> Any:
        raise NotImplementedError

    def in_onnx(self, onnx: Any, /) -> Any:
        raise NotImplementedError

    def in_tensorflow(self, tf: Any, /) -> Any:
        raise NotImplementedError

    @property
    def sources(self) -> list[str]:
        values = (each for value in vars(self).values() for each in (value if isinstance(value, list) else [value]))
        return [value.name for value in values if isinstance(value, Result)]

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        """A copy in which `change` has replaced each field, or each item of a list."""
        twin = copy.copy(self)
        for key, value in vars(self).items():
            setattr(twin, key, [*map(change, value)] if isinstance(value, list) else change(value))
        return twin


@dataclass(frozen=True)
class Graph:
    steps: dict[str, Operator]  # in order, by layer and kind, such as neck.up_16.join.act:silu
    outputs: dict[str, str]  # the step behind each map

    @cached_property
    def consumers(self) -> dict[str, list[str]]:
        """The steps that read each result. A map has the further consumer ''."""
        consumers = defaultdict(list)
        for name, step in self.steps.items():
            for source in dict.fromkeys(step.sources):
                consumers[source].append(name)
        for source in self.outputs.values():
            consumers[source].append("")
        return consumers

    def only_consumer(self, name: str) -> Operator | None:
        first, *others = self.consumers[name]
        return None if others else self.steps.get(first)

    def run(self, images: Any, execute: Callable[[str, Any], Any]) -> dict[str, Any]:
        """Call `execute` with each step's name and its operator, filled in. Results live only as long as needed."""
        results = {INPUT: images}
        for name, step in self.steps.items():
            filled = step.mapped(lambda value: results[value.name] if isinstance(value, Result) else value)
            results[name] = execute(name, filled)
            for source in set(step.sources):
                if self.consumers[source][-1] == name:
                    del results[source]
        return {name: results[source] for name, source in self.outputs.items()}


def layer_of(step_name: str) -> str:
    return step_name.partition(":")[0]


def kind_of(step_name: str) -> str:
    return step_name.partition(":")[2].rstrip("'")  # a layer's second step of a kind has a prime, and so on

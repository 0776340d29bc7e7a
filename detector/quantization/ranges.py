"""Which of a graph's results are int8 tensors, and which of those must share a range."""

from detector.graph.operators import Convolution, Sum
from detector.graph.steps import INPUT, Graph, Int8

PIXEL_RANGE = (0.0, 1.0)  # a stored value is then its pixel minus 128
UNIT_RANGE = (0.0, 255 / 256)
WEIGHT_LEVELS = 127  # on each side of zero
# x86 processors without VNNI add two products of uint8 and int8 in 16 bits. With these levels that cannot overflow.
NARROW_WEIGHT_LEVELS = 64


def fixed_ranges(graph: Graph) -> dict[str, tuple[float, float]]:
    return {INPUT: PIXEL_RANGE} | {name: UNIT_RANGE for name, step in graph.steps.items() if step.int8 is Int8.UNIT}


def range_groups(graph: Graph) -> list[list[str]]:
    """The results whose range is free to choose. Those in one group get the same, so no operator has to rescale."""
    groups: dict[str, list[str]] = {}
    for name, step in graph.steps.items():
        after = graph.only_consumer(name)
        if step.int8 is Int8.UNIT or (isinstance(step, Convolution | Sum) and after and after.int8 is Int8.CLAMPING):
            continue
        shared = (
            [each for source in step.sources for each in groups.get(source, ())] if step.int8 is Int8.SHARED else []
        )
        group = [*dict.fromkeys(shared), name]
        groups |= dict.fromkeys(group, group)
    return list({id(group): group for group in groups.values()}.values())


def only_copies(graph: Graph, name: str) -> bool:
    """Whether a step's values were all rounded to its range already, by the steps of its group before it."""
    step = graph.steps[name]
    is_fixed = (source == INPUT or graph.steps[source].int8 is Int8.UNIT for source in step.sources)
    return step.int8 is Int8.SHARED and not any(is_fixed)


def weight_levels(step: Convolution, levels: int) -> int:
    """A depthwise convolution has kernels of its own, which never need narrow weights."""
    return WEIGHT_LEVELS if step.weight.shape[:2] == (step.groups, 1) and step.groups > 1 else levels


def affine(low: float, high: float) -> tuple[float, int]:
    """int8's scale and zero point for a range that holds zero."""
    scale = (high - low) / 255
    return scale, round(-low / scale) - 128

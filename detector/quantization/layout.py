"""Which of a graph's results are int8 tensors, and which of those must share a range."""

from collections.abc import Iterable

from detector.core.errors import InputError
from detector.models.graph import INPUT, Graph, Ref, Step

CLAMPS = {"relu", "relu6", "hardtanh"}  # an int8 convolution or addition applies these before it rounds
MOVES = {"cat", "max_pool2d", "upsample_nearest2d", "pad"}  # these copy values, so they keep their range
COMPUTES = {"conv2d", "add", "mul", "mean", "sigmoid", "silu", "hardswish", "hardsigmoid", "avg_pool2d"}

# TFLite fixes the second. The first makes a stored value its pixel minus 128.
PIXEL_RANGE = (0.0, 1.0)
SIGMOID_RANGE = (0.0, 255 / 256)


def require_operators(graph: Graph, supported: Iterable[str], purpose: str) -> None:
    known = set(supported)
    for step in graph.steps:
        if step.kind not in known:
            raise InputError(
                f"The layer {step.layer or 'at the top'} uses the operator {step.kind}, which {purpose} does not "
                "support. Export to fp32 ONNX, or choose another backbone."
            )


def integer_graph(graph: Graph) -> Graph:
    """The graph as an int8 runtime executes it: SiLU is a sigmoid, rounded, and then a product."""
    require_operators(graph, CLAMPS | MOVES | COMPUTES, "int8")
    steps = []
    for step in graph.steps:
        if step.kind == "silu":
            gate = Step(f"{step.layer}:sigmoid{step.name.partition(':silu')[2]}", "sigmoid.default", step.arguments)
            steps += [gate, Step(step.name, "mul.Tensor", {**step.arguments, "other": Ref(gate.name)})]
        else:
            steps.append(step)
    return Graph(steps, graph.outputs)


def fixed_ranges(graph: Graph) -> dict[str, tuple[float, float]]:
    return {INPUT: PIXEL_RANGE} | {step.name: SIGMOID_RANGE for step in graph.steps if step.kind == "sigmoid"}


def range_groups(graph: Graph) -> list[list[str]]:
    """The results whose range is free to choose. Those in one group get the same, so no operator has to rescale."""
    groups: dict[str, list[str]] = {}
    for step in graph.steps:
        after = graph.only_consumer(step.name)
        if step.kind == "sigmoid" or (step.kind in ("conv2d", "add") and after and after.kind in CLAMPS):
            continue
        shared = [name for source in step.inputs for name in groups.get(source, ())] if step.kind in MOVES else []
        group = [*dict.fromkeys(shared), step.name]
        groups |= dict.fromkeys(group, group)
    return list({id(group): group for group in groups.values()}.values())


def affine(low: float, high: float) -> tuple[float, int]:
    """int8's scale and zero point for a range that holds zero."""
    scale = (high - low) / 255
    return scale, round(-low / scale) - 128

"""Keeping a network to the operators that Coral's compiler maps. It leaves all after any other on the CPU."""

from dataclasses import replace

from detector.graph import operators
from detector.graph.operators import Convolution, MaxPool, Slice
from detector.graph.steps import Graph, Operator, UnsupportedError, layer_of

MAPPED = (
    operators.AveragePool,
    operators.Concatenation,
    operators.Convolution,
    operators.MaxPool,
    operators.Mean,
    operators.Pad,
    operators.Product,
    operators.Relu,
    operators.Relu6,
    operators.Sigmoid,
    operators.Slice,
    operators.Sum,
    operators.Upsample,
)


def require_mapped(graph: Graph) -> None:
    for name, step in graph.steps.items():
        if risk := _risk(step):
            raise UnsupportedError(
                f"The layer {layer_of(name)} uses {risk}, which Coral's compiler may not map. For a Coral, choose a "
                "model without it, such as yolov8n or yolox-nano. Otherwise, export with format=onnx or precision=fp32."
            )


def without_reshapes(graph: Graph) -> Graph:
    """The first convolution then reads the image as it is, which is slower on a CPU."""
    stems = {name: replace(step, pairs_pixels=False) for name, step in graph.steps.items() if type(step) is Convolution}
    return Graph(graph.steps | stems, graph.outputs)


def _risk(step: Operator) -> str | None:
    match step:
        case operators.Similarity():
            return "attention"
        case Convolution() if step.groups > 1 and step.weight.shape[1] > 1:
            return "a grouped convolution"
        case Convolution() if len({*step.dilation}) > 1:
            return "unequal dilations"
        case Slice() if any(part.step not in (None, 1) for part in step.index):
            return "a slice with a step"
        case MaxPool() if step.edge != "CONSTANT" and any(step.window[2]) and step.window[1] != (1, 1):
            return "a pool with mirrored padding"
    return None if isinstance(step, MAPPED) else step.kind

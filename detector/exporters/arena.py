"""How much RAM an int8 file needs in TensorFlow Lite Micro, which keeps all of it in one arena."""

from dataclasses import dataclass

from ai_edge_litert import schema_py_generated as schema

ALIGNMENT = 16
CONVOLUTIONS = (schema.Conv2DOptionsT, schema.DepthwiseConv2DOptionsT, schema.FullyConnectedOptionsT)
# TFLite Micro's own records, in bytes on a 64-bit machine. A microcontroller's are smaller.
FOR_EACH_TENSOR, FOR_EACH_OPERATOR, FIXED = 24, 192, 4096
FOR_EACH_CHANNEL = 8  # of a convolution: a multiplier and a shift
PLANNING_FOR_EACH_TENSOR = 96  # while it plans, in the space that the activations take later


@dataclass(frozen=True)
class _Activation:
    bytes: int
    steps: range  # the operators during which it must be kept

    def is_kept_with(self, other: "_Activation") -> bool:
        return self.steps.start < other.steps.stop and other.steps.start < self.steps.stop


def arena_bytes(content: bytes) -> int:
    """Enough for the reference kernels, in whole KiB. Every activation must be of one byte."""
    graph = schema.ModelT.InitFromPackedBuf(content).subgraphs[0]
    activations = max(_planned(_activations(graph)), PLANNING_FOR_EACH_TENSOR * len(graph.tensors))
    convolutions = (step for step in graph.operators if isinstance(step.builtinOptions, CONVOLUTIONS))
    channels = sum(int(graph.tensors[step.outputs[0]].shape[-1]) for step in convolutions)
    records = FIXED + FOR_EACH_TENSOR * len(graph.tensors) + FOR_EACH_OPERATOR * len(graph.operators)
    return _rounded_up(activations + records + FOR_EACH_CHANNEL * channels, 1024)


def _activations(graph: schema.SubGraphT) -> list[_Activation]:
    steps = [list(graph.inputs), *([*step.inputs, *step.outputs] for step in graph.operators), list(graph.outputs)]
    last = {tensor: step for step, tensors in enumerate(steps) for tensor in tensors}
    first = dict.fromkeys(graph.inputs, 0)
    first |= {tensor: step for step, operator in enumerate(graph.operators, start=1) for tensor in operator.outputs}
    sizes = {tensor: _rounded_up(int(graph.tensors[tensor].shape.prod()), ALIGNMENT) for tensor in sorted(first)}
    return [_Activation(size, range(first[tensor], last[tensor] + 1)) for tensor, size in sizes.items()]


def _planned(activations: list[_Activation]) -> int:
    """As its greedy planner does: largest first, and the later of two equals first, each in the lowest gap."""
    placed: list[tuple[int, _Activation]] = []
    for activation in sorted(activations, key=lambda each: each.bytes)[::-1]:
        offset = 0
        for start, size in sorted((start, other.bytes) for start, other in placed if activation.is_kept_with(other)):
            if start - offset >= activation.bytes:
                break
            offset = max(offset, start + size)
        placed.append((offset, activation))
    return max(start + activation.bytes for start, activation in placed)


def _rounded_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple

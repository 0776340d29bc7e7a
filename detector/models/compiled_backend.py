"""Checkpoints on a CPU, handed to ONNX Runtime, which runs them in two thirds of torch's time.

torch's exporter takes any network and any tail, so it writes the files. It is too slow to run at every load.
"""

import runpy
from collections.abc import Callable
from functools import cache
from importlib.metadata import distribution
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detector.coding.decoding import Output
from detector.core.card import Size
from detector.models.graph import INPUT, Graph, Step
from detector.models.tracing import fold
from detector.runtime.backends.base import InputFormat
from detector.runtime.backends.onnx_runtime import CPU, OnnxSession

Arguments = dict[str, Any]
Message = dict[str, Any]  # the fields of one of ONNX's protocol buffers
Node = tuple[str, list[Any], dict[str, Any]]  # its operator, inputs and attributes
OPSET, IR_VERSION = 18, 8
DATA_TYPES = {"float32": 1, "int64": 7}
ATTRIBUTE_KINDS = {float: ("FLOAT", "f"), int: ("INT", "i"), bytes: ("STRING", "s"), list: ("INTS", "ints")}
PLANES = InputFormat(np.dtype(np.float32), channels_last=False)


class CompiledBackend(OnnxSession):
    fixed_size: Size | None = None
    batch_size = 1
    channels_last = True

    def __init__(self, graph: Graph, threads: int) -> None:
        """The graph must be plain. Its weights are copied as they are now."""
        super().__init__(_as_onnx(fold(graph)), threads, [CPU])
        self._names = list(graph.outputs)

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        maps = self._session.run(self._names, {INPUT: PLANES.encode(canvases)})
        return dict(zip(self._names, map(Output, maps), strict=True))


def _as_onnx(graph: Graph) -> bytes:
    nodes: list[Message] = []
    constants: list[Message] = []

    def named(value: str | Tensor | np.ndarray | float) -> str:
        if isinstance(value, str):
            return value
        name = f"constant {len(constants)}"
        constants.append(_constant(name, value))
        return name

    def add(name: str, operator: str, inputs: list[Any], attributes: dict[str, Any]) -> str:
        described = [_attribute(*each) for each in attributes.items()]
        nodes.append({"op_type": operator, "input": [*map(named, inputs)], "output": [name], "attribute": described})
        return name

    def execute(step: Step, given: Arguments) -> str:
        if step.kind == "silu":
            gate = add(f"{step.name} gate", "Sigmoid", [given["self"]], {})
            return add(step.name, "Mul", [given["self"], gate], {})
        return add(step.name, *NODES[step.kind](given))

    maps = graph.run(INPUT, execute)
    outputs = [{"name": add(name, "Transpose", [source], {"perm": [0, 2, 3, 1]})} for name, source in maps.items()]
    shape = [{"dim_param": "batch"}, {"dim_value": 3}, {"dim_param": "height"}, {"dim_param": "width"}]
    images = {"name": INPUT, "type": {"tensor_type": {"elem_type": DATA_TYPES["float32"], "shape": {"dim": shape}}}}
    body = {"node": nodes, "initializer": constants, "input": [images], "output": outputs}
    return _model_class()(graph=body, opset_import=[{"version": OPSET}], ir_version=IR_VERSION).SerializeToString()


@cache
def _model_class() -> Any:
    """From onnx's schema alone. Importing the package would add 0.7 s, for number types that are not used here."""
    return runpy.run_path(str(distribution("onnx").locate_file("onnx/onnx_ml_pb2.py")))["ModelProto"]


def _constant(name: str, value: Tensor | np.ndarray | float) -> Message:
    array = value if isinstance(value, np.ndarray) else torch.as_tensor(value).detach().float().numpy()
    return {"name": name, "dims": array.shape, "data_type": DATA_TYPES[array.dtype.name], "raw_data": array.tobytes()}


def _attribute(name: str, value: Any) -> Message:
    kind, field = ATTRIBUTE_KINDS[type(value)]
    return {"name": name, "type": kind, field: value}


def _window(given: Arguments, size: list[int]) -> dict[str, Any]:
    size, stride, padding, dilation = (
        np.broadcast_to(each, 2).tolist()
        for each in (size, given["stride"] or size, given["padding"], given["dilation"])
    )
    return {"kernel_shape": size, "strides": stride, "pads": padding * 2, "dilations": dilation}


def _convolution(given: Arguments) -> Node:
    attributes = _window(given, given["weight"].shape[2:]) | {"group": given["groups"]}
    return "Conv", [given["input"], given["weight"], given["bias"]], attributes


def _max_pool(given: Arguments) -> Node:
    return "MaxPool", [given["self"]], _window(given, given["kernel_size"]) | {"ceil_mode": int(given["ceil_mode"])}


def _upsample(given: Arguments) -> Node:
    rule = {"mode": b"nearest", "coordinate_transformation_mode": b"asymmetric", "nearest_mode": b"floor"}
    return "Resize", [given["input"], "", np.array([1, 1, *given["scale_factors"]], np.float32)], rule


NODES: dict[str, Callable[[Arguments], Node]] = {
    "conv2d": _convolution,
    "max_pool2d": _max_pool,
    "upsample_nearest2d": _upsample,
    "cat": lambda given: ("Concat", given["tensors"], {"axis": given["dim"]}),
    "add": lambda given: ("Add", [given["self"], given["other"]], {}),
    "mul": lambda given: ("Mul", [given["self"], given["other"]], {}),
    "mean": lambda given: (
        "ReduceMean",
        [given["self"], np.array(given["dim"], np.int64)],
        {"keepdims": int(given["keepdim"])},
    ),
    "relu": lambda given: ("Relu", [given["self"]], {}),
    "relu6": lambda given: ("Clip", [given["self"], 0, 6], {}),
    "hardtanh": lambda given: ("Clip", [given["self"], given["min_val"], given["max_val"]], {}),
    "sigmoid": lambda given: ("Sigmoid", [given["self"]], {}),
    "hardsigmoid": lambda given: ("HardSigmoid", [given["self"]], {"alpha": 1 / 6}),
    "hardswish": lambda given: ("HardSwish", [given["self"]], {}),
}

"""What a written file really holds, read back from the file."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ai_edge_litert import schema_py_generated as schema

from detector.exporters.arena import arena_bytes


@dataclass(frozen=True)
class Contents:
    bytes: int
    inputs: list[dict[str, Any]]
    outputs: list[dict[str, Any]]
    operators: dict[str, int]
    float_tensors: int | None  # TFLite only: in ONNX's QDQ form the runtime decides what runs in integers
    arena_bytes: int | None = None  # in TFLite Micro, for a file of integers alone

    def describe(self) -> str:
        ends = [
            "×".join(map(str, first["shape"])) + f" {first['type']}"
            if not rest
            else f"{1 + len(rest)} {first['type']} tensors"
            for first, *rest in (self.inputs, self.outputs)
        ]
        floats = "" if self.float_tensors is None else f", {self.float_tensors or 'no'} float tensors"
        size = f"{self.bytes / 1e6:.1f} MB, {sum(self.operators.values())} operators"
        arena = f" TFLite Micro needs an arena of {self.arena_bytes // 1024} KiB." if self.arena_bytes else ""
        return f"{size}{floats}. In: {ends[0]}. Out: {ends[1]}.{arena}"


def inspect_file(path: Path) -> Contents:
    return _inspect_onnx(path) if path.suffix.lower() == ".onnx" else _inspect_tflite(path)


def _inspect_onnx(path: Path) -> Contents:
    import onnx

    def describe(value: onnx.ValueInfoProto) -> dict[str, Any]:
        tensor = value.type.tensor_type
        shape = [dimension.dim_param or dimension.dim_value for dimension in tensor.shape.dim]
        return {
            "name": value.name,
            "shape": shape,
            "type": onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name,
        }

    graph = onnx.load(path).graph
    operators = Counter(node.op_type for node in graph.node if node.op_type != "Constant")
    return Contents(
        path.stat().st_size,
        [*map(describe, graph.input)],
        [*map(describe, graph.output)],
        dict(operators.most_common()),
        None,
    )


def _inspect_tflite(path: Path) -> Contents:
    content = path.read_bytes()
    model = schema.Model.GetRootAs(content)
    graph, types, kinds = model.Subgraphs(0), _names(schema.TensorType), _names(schema.BuiltinOperator)

    def describe(index: int) -> dict[str, Any]:
        tensor = graph.Tensors(index)
        described = {
            "name": tensor.Name().decode(),
            "shape": tensor.ShapeAsNumpy().tolist(),
            "type": types[tensor.Type()].lower(),
        }
        if (quantization := tensor.Quantization()) and quantization.ScaleLength():
            described |= {"scale": quantization.Scale(0), "zero_point": quantization.ZeroPoint(0)}
        return described

    codes = (model.OperatorCodes(graph.Operators(index).OpcodeIndex()) for index in range(graph.OperatorsLength()))
    operators = Counter(kinds[max(code.BuiltinCode(), code.DeprecatedBuiltinCode())] for code in codes)
    floats = sum("FLOAT" in types[graph.Tensors(index).Type()] for index in range(graph.TensorsLength()))
    inputs, outputs = ([*map(describe, indices)] for indices in (graph.InputsAsNumpy(), graph.OutputsAsNumpy()))
    arena = None if floats else arena_bytes(content)
    return Contents(len(content), inputs, outputs, dict(operators.most_common()), floats, arena)


def _names(enumeration: type) -> dict[int, str]:
    return {value: name for name, value in vars(enumeration).items() if name.isupper()}

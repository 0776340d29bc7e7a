"""Building an ONNX graph node by node, and how the coders' operations and NMS are spelt in it."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from detector.exporters.detections import SelectionOps
from detector.runtime.postprocessing.merging import CANDIDATES_PER_BOX, MOST_CANDIDATES

END = 2**63 - 1  # of any axis, for Slice
LARGEST_K = 3839  # of a TopK that TensorRT accepts
SHAPE_LENGTH = 8  # a constant with more values than this cannot decide a shape


def _binary(operator: str, reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    return lambda self, other: self.ops(operator, *((other, self) if reflected else (self, other)))


@dataclass(eq=False)
class Value:
    """A tensor of the graph being built. Its operators add nodes, so a coder's arithmetic runs on it unchanged."""

    ops: "OnnxOps"
    name: str
    type: onnx.TypeProto

    __array_ufunc__ = None  # `array * value` then comes to __rmul__
    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __pow__, __rpow__ = _binary("Pow"), _binary("Pow", reflected=True)
    __lt__, __gt__, __matmul__ = _binary("Less"), _binary("Greater"), _binary("MatMul")
    __floordiv__ = _binary("Div")  # of indices

    @property
    def dtype(self) -> np.dtype:
        return helper.tensor_dtype_to_np_dtype(self.type.tensor_type.elem_type)

    @property
    def shape(self) -> list[int | None]:
        """None stands for a length that is known only at run time."""
        return [axis.dim_value or None for axis in self.type.tensor_type.shape.dim]

    def __neg__(self) -> "Value":
        return self.ops("Neg", self)

    def __abs__(self) -> "Value":
        return self.ops("Abs", self)

    def __ge__(self, other: Any) -> "Value":
        return self.ops("Not", self < other)

    def __getitem__(self, index: Any) -> "Value":
        parts = list(index) if isinstance(index, tuple) else [index]
        if ... in parts:
            gap, named = parts.index(...), len(parts) - 1 - parts.count(None)
            parts[gap : gap + 1] = [slice(None)] * (len(self.shape) - named)
        result, axis = self, 0
        for part in parts:
            if part is None:
                result = self.ops("Unsqueeze", result, axes=[axis])
            elif not isinstance(part, slice):
                result, axis = self.ops("Gather", result, indices=part, axis=axis), axis - 1
            elif part != slice(None):
                bounds = {"starts": [part.start or 0], "ends": [END if part.stop is None else part.stop]}
                result = self.ops("Slice", result, **bounds, axes=[axis], steps=[part.step or 1])
            axis += 1
        return result


class OnnxOps(SelectionOps):
    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._numbers = itertools.count()

    def __call__(self, operator: str, *inputs: Any, **options: Any) -> Any:
        """Add a node. Each option becomes an attribute or an input, whichever it is in this opset."""
        schema = onnx.defs.get_schema(operator, self.opset)
        dtype = next(each.dtype for each in inputs if isinstance(each, Value))
        given = [each if isinstance(each, Value) else np.asarray(each, dtype) for each in inputs]
        given += [options.pop(each.name, None) for each in schema.inputs[len(inputs) :]]
        while given[-1] is None:
            given.pop()
        values = [each if each is None or isinstance(each, Value) else self.constant(each) for each in given]

        name = f"{operator}.{next(self._numbers)}"
        names = [name, f"{name}.indices"][: schema.min_output]
        node = helper.make_node(operator, [each.name if each else "" for each in values], names, **options)
        self._nodes.append(node)
        types = {each.name: each.type for each in values if each}
        constants = (self._constants[each] for each in types if each in self._constants)
        short = {each.name: each for each in constants if np.prod(each.dims) <= SHAPE_LENGTH}
        inferred = shape_inference.infer_node_outputs(schema, node, types, short, opset_imports=self._opsets)
        results = [Value(self, each, inferred[each]) for each in names]
        return results if len(results) > 1 else results[0]

    def input(self, name: str, dtype: Any, shape: Sequence[int | str | None]) -> Value:
        return Value(self, name, helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape))

    def include(self, graph: onnx.GraphProto, source: Value) -> list[Value]:
        """The outputs of another writer's graph, which is given one input."""
        self._nodes += [helper.make_node("Identity", [source.name], [graph.input[0].name]), *graph.node]
        self._constants |= {each.name: each for each in graph.initializer}
        return [Value(self, each.name, each.type) for each in graph.output]

    def model(self, source: Value, outputs: Mapping[str, Value]) -> onnx.ModelProto:
        """The nodes and constants that these outputs need."""
        nodes, needed = [], {value.name for value in outputs.values()}
        for node in reversed(self._nodes):
            if needed.intersection(node.output):
                nodes.append(node)
                needed.update(node.input)
        graph = helper.make_graph(
            [
                *reversed(nodes),
                *(helper.make_node("Identity", [value.name], [name]) for name, value in outputs.items()),
            ],
            "detector",
            [helper.make_value_info(source.name, source.type)],
            [helper.make_value_info(name, value.type) for name, value in outputs.items()],
            [constant for name, constant in self._constants.items() if name in needed],
        )
        return helper.make_model_gen_version(graph, opset_imports=self._opsets)

    @property
    def _opsets(self) -> list[onnx.OperatorSetIdProto]:
        return [helper.make_opsetid("", self.opset)]

    def constant(self, values: Any) -> Value:
        values, name = np.asarray(values), f"constant.{len(self._constants)}"
        values = values.astype(np.float32) if values.dtype == np.float64 else values
        self._constants[name] = numpy_helper.from_array(values, name)
        return self.input(name, values.dtype, values.shape)

    def cast(self, values: Value, dtype: Any) -> Value:
        return (
            values
            if values.dtype == dtype
            else self("Cast", values, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
        )

    def as_float(self, values: Value) -> Value:
        return self.cast(values, np.float32)

    def sigmoid(self, values: Value) -> Value:
        return self("Sigmoid", values)

    def exp(self, values: Value) -> Value:
        return self("Exp", values)

    def softmax(self, values: Value) -> Value:
        return self("Softmax", values, axis=len(values.shape) - 1)

    def sum(self, values: Value) -> Value:
        return self("ReduceSum", values, axes=[len(values.shape) - 1], keepdims=0)

    def clip(self, values: Value, low: float, high: float) -> Value:
        return self("Clip", values, low, high)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        return self("Concat", *parts, axis=axis % len(parts[0].shape))

    def take(self, table: Value, rows: Value) -> Value:
        return self("Gather", table, rows)

    def transpose(self, values: Value, axes: Sequence[int]) -> Value:
        return self("Transpose", values, perm=axes)

    def shape(self, values: Value) -> Sequence[Any]:
        return [length or self("Shape", values)[axis] for axis, length in enumerate(values.shape)]

    def reshape(self, values: Value, shape: Sequence[Any]) -> Value:
        if not any(isinstance(length, Value) for length in shape):
            return self("Reshape", values, shape=np.array(shape, np.int64))
        lengths = [length[None] if isinstance(length, Value) else self.constant([length]) for length in shape]
        known = [None if isinstance(length, Value) or length < 1 else int(length) for length in shape]
        return self.input(self("Reshape", values, self.concat(lengths, 0)).name, values.dtype, known)

    def grid(self, rows: Any, columns: Any) -> Value:
        if not isinstance(rows, Value):
            return super().grid(rows, columns)
        cells = self("Range", 0, rows * columns, 1)[:, None]
        row = cells // columns
        return self.as_float(self.concat([cells - row * columns, row], 1))

    def depth(self, max_detections: int) -> int:
        return min(max(LARGEST_K, CANDIDATES_PER_BOX * max_detections), MOST_CANDIDATES)

    def top(self, scores: Value, count: int) -> tuple[Value, Value]:
        """More than one TopK may give are taken in rounds, each from what the last left."""
        axis = len(scores.shape) - 1
        best, indices = self("TopK", scores, K=[min(count, LARGEST_K)], axis=axis)
        if count <= LARGEST_K:
            return best, indices
        rest, later = self.top(self("ScatterElements", scores, indices, best - 2, axis=axis), count - LARGEST_K)
        return self.concat([best, rest], axis), self.concat([indices, later], axis)

    def nms(self, boxes: Value, scores: Value, iou: float, above: float, limit: int) -> tuple[Value, Value]:
        rule = {"max_output_boxes_per_class": [limit], "iou_threshold": [float(iou)], "score_threshold": [above]}
        kept = self("NonMaxSuppression", boxes[None], scores[None, None], **rule)[:, 2]
        return self.concat([kept, self.constant(np.zeros(limit, np.int64))], 0)[:limit], self("Shape", kept)

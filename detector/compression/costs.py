"""What one int8 convolution costs: its time in LiteRT on this machine, and its bytes in a file."""

import time
from functools import cache
from typing import NamedTuple, Self

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from detector.runtime.backends.litert import start_interpreter

BYTES_PER_FILTER = 28  # a bias, and a scale and a zero point each for the filter and the bias
RUNS = 24  # the first few are slow, until the caches hold its maps


class Cost(NamedTuple):
    ms: float
    mb: float


class Shape(NamedTuple):
    """All that a convolution's cost depends on."""

    inputs: int
    outputs: int
    kernel: tuple[int, ...]
    stride: tuple[int, ...]
    is_depthwise: bool
    cells: tuple[int, ...]  # the rows and columns of its result

    def without(self, inputs: int, outputs: int) -> Self:
        inputs = outputs if self.is_depthwise else inputs
        return self._replace(inputs=self.inputs - inputs, outputs=self.outputs - outputs)

    @property
    def filters(self) -> tuple[int, ...]:
        """The shape of its weights in TFLite."""
        return (1, *self.kernel, self.outputs) if self.is_depthwise else (self.outputs, *self.kernel, self.inputs)


@cache
def layer_cost(shape: Shape) -> Cost:
    """Kernels work in tiles of channels whose size depends on the processor, so time is measured and not counted."""
    interpreter, times = start_interpreter(_single_layer_file(shape), threads=1), []
    for _ in range(RUNS):
        started = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - started)
    return Cost(1000 * min(times), (int(np.prod(shape.filters)) + BYTES_PER_FILTER * shape.outputs) / 1e6)


def _single_layer_file(shape: Shape) -> bytes:
    """Written directly, since TensorFlow's converter would take a hundred times as long."""
    weights, biases = np.ones(shape.filters, np.int8), np.zeros(shape.outputs, np.int32)
    buffers = [schema.BufferT(), *(schema.BufferT(each.ravel().view(np.uint8)) for each in (weights, biases))]
    rounding = schema.QuantizationParametersT(scale=[1.0], zeroPoint=[0])
    tensors = [
        schema.TensorT([1, *np.multiply(shape.cells, shape.stride), shape.inputs], schema.TensorType.INT8),
        schema.TensorT(list(weights.shape), schema.TensorType.INT8, buffer=1),
        schema.TensorT(list(biases.shape), schema.TensorType.INT32, buffer=2),
        schema.TensorT([1, *shape.cells, shape.outputs], schema.TensorType.INT8),
    ]
    for tensor in tensors:
        tensor.quantization = rounding

    strides = {"strideH": shape.stride[0], "strideW": shape.stride[1]}
    if shape.is_depthwise:
        code, kind = schema.BuiltinOperator.DEPTHWISE_CONV_2D, schema.BuiltinOptions.DepthwiseConv2DOptions
        options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **strides)
    else:
        code, kind = schema.BuiltinOperator.CONV_2D, schema.BuiltinOptions.Conv2DOptions
        options = schema.Conv2DOptionsT(**strides)
    operator = schema.OperatorT(inputs=[0, 1, 2], outputs=[3], builtinOptionsType=kind, builtinOptions=options)
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(deprecatedBuiltinCode=code, builtinCode=code)],
        subgraphs=[schema.SubGraphT(tensors, inputs=[0], outputs=[3], operators=[operator])],
        buffers=buffers,
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())

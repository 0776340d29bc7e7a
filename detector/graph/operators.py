"""Every operator that can be exported to TFLite or in int8. To add one, add its record here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detector.graph.steps import Int8, Operator, Result, kind_of

CHANNELS_LAST = (0, 3, 1, 2)  # where each of torch's axes goes in TensorFlow
Pair = Any  # rows and columns; torch also takes one number for both


@dataclass
class Convolution(Operator):
    kind, calls = "conv2d", ("conv2d",)
    weight: Any
    bias: Any = None
    stride: Pair = 1
    padding: Pair = 0
    dilation: Pair = 1
    groups: int = 1
    # No lowering applies these three: they are folded into the weights first.
    norm: Any = None  # the BatchNorm that follows
    input_gain: Any = None  # a factor for each channel
    output_gain: Any = None
    pairs_pixels: bool = True  # whether TensorFlow's lowering may reshape an image for speed

    def __post_init__(self) -> None:
        _require(not isinstance(self.weight, Result), "computed weights")
        self.stride, self.dilation = _pair(self.stride), _pair(self.dilation)
        self.reach = _pair(np.multiply(np.subtract(self.weight.shape[2:], 1), self.dilation) + 1)
        if self.padding == "same":
            _require(all(length % 2 for length in self.reach), "uneven padding")
            self.padding = [length // 2 for length in self.reach]
        self.padding = _pair(0 if self.padding == "valid" else self.padding)

    def in_torch(self, torch: Any) -> Any:
        return torch.conv2d(self.input, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups)

    def in_onnx(self, onnx: Any) -> Any:
        window = {"kernel_shape": self.weight.shape[2:], "strides": self.stride, "pads": self.padding * 2}
        return onnx("Conv", self.input, self.weight, self.bias, **window, dilations=self.dilation, group=self.groups)

    def in_tensorflow(self, tf: Any) -> Any:
        images, kernel, stride, padding = self.input, self.weight.transpose(2, 3, 1, 0), self.stride, self.padding
        (_, height, width, channels), (rows, columns, _, filters) = images.shape, kernel.shape
        is_even = not any(length % 2 for length in (width, columns, stride[1], padding[1]))
        if self.pairs_pixels and channels == 3 and is_even and (self.groups, *self.dilation) == (1, 1, 1):
            # int8 kernels take channels in eights, so a 6×6 stem is twice as fast on pairs of pixels, of six channels.
            images, kernel = tf.reshape(images, (-1, height, width // 2, 6)), kernel.reshape(rows, -1, 6, filters)
            stride, padding = (stride[0], stride[1] // 2), (padding[0], padding[1] // 2)
        reach = self.reach if images is self.input else kernel.shape[:2]
        images, mode = _padded(tf, images, reach, stride, padding)
        convolve = tf.nn.conv2d
        if self.groups == channels > 1:
            convolve, kernel = tf.nn.depthwise_conv2d, kernel.reshape(rows, columns, channels, -1)
        return tf.nn.bias_add(convolve(images, kernel, [1, *stride, 1], mode, dilations=self.dilation), self.bias)


@dataclass
class MaxPool(Operator):
    kind, calls, int8 = "max_pool2d", ("max_pool2d",), Int8.SHARED
    kernel_size: Pair
    stride: Pair = None
    padding: Pair = 0
    dilation: Pair = 1
    ceil_mode: bool = False
    return_indices: bool = False

    def __post_init__(self) -> None:
        _require(not self.ceil_mode and _pair(self.dilation) == (1, 1), "ceil_mode or dilation")
        self.window = _pair(self.kernel_size), _pair(self.stride or self.kernel_size), _pair(self.padding)
        # Padding with the lowest float would widen the int8 range. After a ReLU zeros cannot win, and
        # elsewhere a mirrored edge repeats values that the window holds anyway.
        self.edge = "CONSTANT" if kind_of(self.input.name) in ("relu", "relu6") else "SYMMETRIC"

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.max_pool2d(self.input, *self.window)

    def in_onnx(self, onnx: Any) -> Any:
        size, stride, padding = self.window
        return onnx("MaxPool", self.input, kernel_shape=size, strides=stride, pads=padding * 2)

    def in_tensorflow(self, tf: Any) -> Any:
        images, mode = _padded(tf, self.input, *self.window, edge=self.edge)
        return tf.nn.max_pool2d(images, *self.window[:2], mode)


@dataclass
class AveragePool(Operator):
    kind, calls, int8 = "avg_pool2d", ("avg_pool2d",), Int8.SHARED  # as TFLite prescribes
    kernel_size: Pair
    stride: Pair = None
    padding: Pair = 0
    ceil_mode: bool = False
    count_include_pad: bool = True
    divisor_override: int | None = None

    def __post_init__(self) -> None:
        self.window = size, stride, padding = (
            *map(_pair, (self.kernel_size, self.stride or self.kernel_size, self.padding)),
        )
        overhangs = self.ceil_mode and any((np.add(self.input.shape[2:], padding) + padding - size) % stride)
        _require(not overhangs and not self.divisor_override, "ceil_mode or a divisor")
        _require(self.count_include_pad or not any(padding), "padding left out of the count")

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.avg_pool2d(self.input, *self.window)

    def in_onnx(self, onnx: Any) -> Any:
        size, stride, padding = self.window
        return onnx("AveragePool", self.input, kernel_shape=size, strides=stride, pads=padding * 2, count_include_pad=1)

    def in_tensorflow(self, tf: Any) -> Any:
        size, stride, padding = self.window
        return tf.nn.avg_pool2d(tf.pad(self.input, [(pad, pad) for pad in (0, *padding, 0)]), size, stride, "VALID")


@dataclass
class Mean(Operator):
    kind, calls = "mean", ("mean",)
    dim: Any
    keepdim: bool = False

    def __post_init__(self) -> None:
        _require(self.keepdim, "keepdim=False")
        self.dim = np.mod(self.dim, 4).reshape(-1).tolist()

    def in_torch(self, torch: Any) -> Any:
        return self.input.mean(self.dim, keepdim=True)

    def in_onnx(self, onnx: Any) -> Any:
        return onnx("ReduceMean", self.input, axes=self.dim)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.reduce_mean(self.input, [CHANNELS_LAST[axis] for axis in self.dim], keepdims=True)


@dataclass
class Pad(Operator):
    kind, calls, int8 = "pad", ("pad",), Int8.SHARED
    pad: Sequence[int]
    mode: str = "constant"
    value: float | None = None

    def __post_init__(self) -> None:
        is_border = len(self.pad) == 4 and min(self.pad) >= 0
        _require(is_border and self.mode == "constant" and not self.value, "other than zeros round the image")

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.pad(self.input, self.pad)

    def in_onnx(self, onnx: Any) -> Any:
        left, right, top, bottom = self.pad
        return onnx("Pad", self.input, pads=[0, 0, top, left, 0, 0, bottom, right])

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.pad(self.input, [(0, 0), self.pad[2:], self.pad[:2], (0, 0)])


@dataclass
class Upsample(Operator):
    kind, int8 = "upsample_nearest2d", Int8.SHARED
    factors: Pair

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.interpolate(self.input, scale_factor=self.factors)

    def in_onnx(self, onnx: Any) -> Any:
        rule = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        region = np.zeros(0, np.float32) if onnx.opset < 13 else None
        return onnx("Resize", self.input, roi=region, scales=np.array([1, 1, *self.factors], np.float32), **rule)

    def in_tensorflow(self, tf: Any) -> Any:
        size = np.multiply(self.input.shape[1:3], self.factors).astype(np.int32)
        return tf.raw_ops.ResizeNearestNeighbor(images=self.input, size=size)  # NPUs refuse half-pixel centres


@dataclass
class Concatenation(Operator):
    kind, calls, int8 = "cat", ("cat", "concat"), Int8.SHARED
    dim: int = 0

    def __post_init__(self) -> None:
        self.input = list(self.input)
        _require(len(self.sources) == len(self.input), "a constant")

    def in_torch(self, torch: Any) -> Any:
        return torch.cat(self.input, self.dim)

    def in_onnx(self, onnx: Any) -> Any:
        return onnx.concat(self.input, self.dim)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.concat(self.input, CHANNELS_LAST[self.dim])


@dataclass
class Slice(Operator):
    """Each part of a `chunk` or a `split` is one too."""

    kind, calls, int8 = "slice", ("getitem",), Int8.SHARED
    index: Any

    def __post_init__(self) -> None:
        parts = list(self.index) if isinstance(self.index, tuple) else [self.index]
        _require(all(part is ... or isinstance(part, slice) for part in parts), "an index that is not a slice")
        gap = parts.index(...) if ... in parts else len(parts)
        before, after = parts[:gap], parts[gap + 1 :]
        self.index = (*before, *[slice(None)] * (4 - len(before) - len(after)), *after)

    def in_torch(self, _: Any) -> Any:
        return self.input[self.index]

    in_onnx = in_torch

    def in_tensorflow(self, tf: Any) -> Any:
        return self.input[self.index[0], *self.index[2:], self.index[1]]


@dataclass
class Sum(Operator):
    kind, calls = "add", ("add",)
    other: Any

    def in_torch(self, _: Any) -> Any:
        return self.input + self.other

    in_onnx = in_torch

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.add(_channels_last(self.input), _channels_last(self.other))


@dataclass
class Product(Operator):
    kind, calls = "mul", ("mul",)
    other: Any

    def in_torch(self, _: Any) -> Any:
        return self.input * self.other

    in_onnx = in_torch

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.multiply(_channels_last(self.input), _channels_last(self.other))


class Relu(Operator):
    kind, calls, int8 = "relu", ("relu",), Int8.CLAMPING

    def in_torch(self, torch: Any) -> Any:
        return self.input.relu()

    def in_onnx(self, onnx: Any) -> Any:
        return onnx("Relu", self.input)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.nn.relu(self.input)


@dataclass
class Relu6(Operator):
    kind, calls, int8 = "hardtanh", ("hardtanh",), Int8.CLAMPING  # nn.ReLU6 calls hardtanh
    min_val: float
    max_val: float

    def __post_init__(self) -> None:
        _require((self.min_val, self.max_val) == (0, 6), "other limits than 0 and 6")

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.relu6(self.input)

    def in_onnx(self, onnx: Any) -> Any:
        return onnx.clip(self.input, 0, 6)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.nn.relu6(self.input)


@dataclass
class LeakyRelu(Operator):
    kind, calls = "leaky_relu", ("leaky_relu",)
    negative_slope: float = 0.01

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.leaky_relu(self.input, self.negative_slope)

    def in_onnx(self, onnx: Any) -> Any:
        return onnx("LeakyRelu", self.input, alpha=float(self.negative_slope))

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.nn.leaky_relu(self.input, self.negative_slope)


class Sigmoid(Operator):
    kind, calls, int8 = "sigmoid", ("sigmoid",), Int8.UNIT

    def in_torch(self, torch: Any) -> Any:
        return self.input.sigmoid()

    def in_onnx(self, onnx: Any) -> Any:
        return onnx.sigmoid(self.input)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.sigmoid(self.input)


class HardSwish(Operator):
    kind, calls = "hardswish", ("hardswish",)

    def in_torch(self, torch: Any) -> Any:
        return torch.nn.functional.hardswish(self.input)

    def in_onnx(self, onnx: Any) -> Any:
        if onnx.opset < 14:
            return self.input * onnx("HardSigmoid", self.input, alpha=1 / 6)
        return onnx("HardSwish", self.input)

    def in_tensorflow(self, tf: Any) -> Any:
        return self.input * tf.nn.relu6(self.input + 3) * (1 / 6)


@dataclass
class Similarity(Operator):
    """(batch, cells, cells): the dot product of each cell of one map with each cell of another."""

    kind = "similarity"
    other: Any

    def in_torch(self, torch: Any) -> Any:
        return self.input.flatten(2).mT @ self.other.flatten(2)

    def in_onnx(self, onnx: Any) -> Any:
        first, second = (onnx.reshape(each, (0, 0, -1)) for each in (self.input, self.other))
        return onnx("MatMul", onnx.transpose(first, (0, 2, 1)), second)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.matmul(_by_cell(tf, self.input), _by_cell(tf, self.other), adjoint_b=True)


class Softmax(Operator):
    """Over each row of similarities."""

    kind, int8 = "softmax", Int8.UNIT

    def in_torch(self, torch: Any) -> Any:
        return self.input.softmax(-1)

    def in_onnx(self, onnx: Any) -> Any:
        return onnx.softmax(self.input)

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.nn.softmax(self.input)


@dataclass
class Mixture(Operator):
    """A map in which each cell is a sum over the input's cells, weighted by its row of (batch, cells, cells)."""

    kind = "mixture"
    weights: Any

    def in_torch(self, torch: Any) -> Any:
        return (self.input.flatten(2) @ self.weights.mT).reshape(self.input.shape)

    def in_onnx(self, onnx: Any) -> Any:
        mixed = onnx("MatMul", onnx.reshape(self.input, (0, 0, -1)), onnx.transpose(self.weights, (0, 2, 1)))
        return onnx.reshape(mixed, onnx.shape(self.input))

    def in_tensorflow(self, tf: Any) -> Any:
        return tf.reshape(tf.matmul(self.weights, _by_cell(tf, self.input)), self.input.shape)


# The calls below are spelt with the operators above. `add` makes a step of an operator, and returns its result.
Add = Callable[..., Result]


def _silu(add: Add, input: Result) -> Result:
    """As an int8 runtime executes it: a sigmoid, rounded, and then a product."""
    return add(Product(input, add(Sigmoid(input))), "silu")


def _hard_sigmoid(add: Add, input: Result) -> Result:
    """TFLite has no such operator, and each of its parts needs a range."""
    return add(Product(add(Relu6(add(Sum(input, 3), "shift"), 0, 6), "ramp"), 1 / 6), "hardsigmoid")


def _attend(add: Add, query: Result, key: Result, value: Result) -> Result:
    similarity = add(Similarity(add(Product(query, query.shape[1] ** -0.5)), key))
    return add(Mixture(value, add(Softmax(similarity))))


def _interpolate(add: Add, input: Result, size: Pair, scale_factor: Pair, mode: str, **_: object) -> Result:
    factors = _pair(np.divide(size, input.shape[2:]) if scale_factor is None else np.array(scale_factor, float))
    _require(mode == "nearest" and not any(np.mod(factors, 1)), "other than nearest neighbours and a whole factor")
    return add(Upsample(input, factors))


def _global_pool(add: Add, input: Result, output_size: Pair) -> Result:
    _require(_pair(output_size) == (1, 1), "more than one cell")
    return add(Mean(input, (2, 3), keepdim=True))


COMPOSITES: dict[str, Callable[..., Result]] = {
    "silu": _silu,
    "hardsigmoid": _hard_sigmoid,
    "attend": _attend,
    "interpolate": _interpolate,
    "adaptive_avg_pool2d": _global_pool,
    "relu6": lambda add, input: add(Relu6(input, 0, 6), "relu6"),
    "sub": lambda add, input, constant: add(Sum(input, -constant)),
    "truediv": lambda add, input, constant: add(Product(input, 1 / constant)),
}
RECORDS = {call: record for record in Operator.__subclasses__() for call in record.calls}


def _require(is_supported: object, form: str) -> None:
    if not is_supported:
        raise NotImplementedError(form)


def _pair(values: Pair) -> tuple[Any, ...]:
    return tuple(np.broadcast_to(values, 2).tolist())


def _padded(tf: Any, images: Any, reach: Pair, stride: Pair, padding: Pair, edge: str = "CONSTANT") -> tuple[Any, str]:
    """TensorFlow's SAME where it matches torch's symmetric padding, which with stride 2 it seldom does."""
    if not any(padding):
        return images, "VALID"
    same = [(-(-side // s) - 1) * s + k - side for side, k, s in zip(images.shape[1:3], reach, stride, strict=True)]
    if same == [2 * pad for pad in padding]:
        return images, "SAME"
    return tf.pad(images, [(pad, pad) for pad in (0, *padding, 0)], edge), "VALID"


def _channels_last(value: Any) -> Any:
    """A constant broadcasts from the right in torch's layout, so it is transposed to TensorFlow's."""
    if isinstance(value, np.ndarray):
        return np.array(value, ndmin=4).transpose(0, 2, 3, 1)
    return float(value) if isinstance(value, int) else value  # TensorFlow 2.20 would make it an integer tensor


def _by_cell(tf: Any, images: Any) -> Any:
    return tf.reshape(images, (1, -1, images.shape[3]))

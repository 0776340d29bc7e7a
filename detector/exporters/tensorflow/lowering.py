"""Each torch operator as channels-last TensorFlow operations, so that the file needs no transposes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detector.core.errors import InputError
from detector.models.graph import INPUT, Graph, Step
from detector.quantization.layout import require_operators

Arguments = dict[str, Any]
CHANNELS_LAST = (0, 3, 1, 2)  # where each of torch's axes goes


def lower(graph: Graph, images: tf.Tensor, ranges: Mapping[str, tuple[float, float]]) -> dict[str, tf.Tensor]:
    """Each range becomes a fake-quant node, which the converter takes as final."""
    require_operators(graph, OPERATORS, "TFLite export")
    relus = {step.name for step in graph.steps if step.kind in ("relu", "relu6")}

    def rounded(name: str, values: tf.Tensor) -> tf.Tensor:
        return tf.quantization.fake_quant_with_min_max_args(values, *ranges[name]) if name in ranges else values

    def execute(step: Step, arguments: Arguments) -> tf.Tensor:
        try:
            return rounded(step.name, OPERATORS[step.kind](arguments | {"after_relu": step.inputs[0] in relus}))
        except NotImplementedError as error:
            raise InputError(
                f"The layer {step.layer} uses {step.kind} with {error}, which TFLite export does not support."
            ) from None

    return graph.run(rounded(INPUT, images), execute)


def _convolution(given: Arguments) -> tf.Tensor:
    given = _on_pixel_pairs(given)
    kernel, dilation = given["weight"].transpose(2, 3, 1, 0), _pair(given["dilation"])
    reach = [(size - 1) * gap + 1 for size, gap in zip(kernel.shape, dilation, strict=False)]
    images, padding = _padded(given["input"], reach, given)
    strides = [1, *_pair(given["stride"]), 1]
    if given["groups"] == images.shape[3] > 1:
        kernel = kernel.reshape(*kernel.shape[:2], given["groups"], -1)
        result = tf.nn.depthwise_conv2d(images, kernel, strides, padding, dilations=dilation)
    else:
        result = tf.nn.conv2d(images, kernel, strides, padding, dilations=dilation)
    return tf.nn.bias_add(result, given["bias"])


def _on_pixel_pairs(given: Arguments) -> Arguments:
    """int8 kernels take channels in eights, so YOLOv5's stem is twice as fast on pairs of pixels, of six channels."""
    (_, height, width, channels), (filters, _, rows, columns) = given["input"].shape, given["weight"].shape
    stride, padding = _pair(given["stride"]), _pair(given["padding"])
    is_plain = given["groups"] == 1 and _pair(given["dilation"]) == [1, 1]
    if channels != 3 or not is_plain or any(length % 2 for length in (width, columns, stride[1], padding[1])):
        return given
    return given | {
        "input": tf.reshape(given["input"], (-1, height, width // 2, 6)),
        "weight": given["weight"].transpose(0, 2, 3, 1).reshape(filters, rows, -1, 6).transpose(0, 3, 1, 2),
        "stride": [stride[0], stride[1] // 2],
        "padding": [padding[0], padding[1] // 2],
    }


def _max_pool(given: Arguments) -> tf.Tensor:
    size, stride = _pair(given["kernel_size"]), _pair(given["stride"] or given["kernel_size"])
    if given["ceil_mode"] or _pair(given["dilation"]) != [1, 1]:
        raise NotImplementedError("ceil_mode or dilation")
    # Padding with the lowest float would widen the int8 range. After a ReLU zeros cannot win, and
    # elsewhere a mirrored edge repeats values that the window holds anyway.
    mode = "CONSTANT" if given["after_relu"] else "SYMMETRIC"
    images, padding = _padded(given["self"], size, given | {"stride": stride}, mode)
    return tf.nn.max_pool2d(images, size, stride, padding)


def _average_pool(given: Arguments) -> tf.Tensor:
    size, stride = _pair(given["kernel_size"]), _pair(given["stride"] or given["kernel_size"])
    rows, columns = _pair(given["padding"])
    if (rows or columns) and not given["count_include_pad"]:
        raise NotImplementedError("padding left out of the count")
    return tf.nn.avg_pool2d(
        tf.pad(given["self"], [(0, 0), (rows, rows), (columns, columns), (0, 0)]), size, stride, "VALID"
    )


def _padded(images: tf.Tensor, reach: Sequence[int], given: Arguments, mode: str = "CONSTANT") -> tuple[tf.Tensor, str]:
    """TensorFlow's SAME where it matches torch's symmetric padding, which with stride 2 it seldom does."""
    pads, strides = _pair(given["padding"]), _pair(given["stride"])
    if pads == [0, 0]:
        return images, "VALID"
    same = [(-(-side // s) - 1) * s + k - side for side, k, s in zip(images.shape[1:3], reach, strides, strict=True)]
    if same == [2 * pad for pad in pads]:
        return images, "SAME"
    return tf.pad(images, [(0, 0), (pads[0], pads[0]), (pads[1], pads[1]), (0, 0)], mode), "VALID"


def _pad(given: Arguments) -> tf.Tensor:
    if given["mode"] != "constant" or given["value"] or len(given["pad"]) != 4:
        raise NotImplementedError("other than zeros round the image")
    left, right, top, bottom = given["pad"]
    return tf.pad(given["self"], [(0, 0), (top, bottom), (left, right), (0, 0)])


def _upsample(given: Arguments) -> tf.Tensor:
    size = np.multiply(given["input"].shape[1:3], given["scale_factors"]).astype(np.int32)
    return tf.raw_ops.ResizeNearestNeighbor(images=given["input"], size=size)  # NPUs refuse half-pixel centres


def _clamp(given: Arguments) -> tf.Tensor:
    limits = given["min_val"], given["max_val"]
    return tf.nn.relu6(given["self"]) if limits == (0, 6) else tf.clip_by_value(given["self"], *limits)


def _mean(given: Arguments) -> tf.Tensor:
    if not given["keepdim"]:
        raise NotImplementedError("keepdim=False")
    return tf.reduce_mean(given["self"], [CHANNELS_LAST[axis] for axis in given["dim"]], keepdims=True)


def _operand(value: Any) -> Any:
    """A constant broadcasts from the right in torch's layout, so it is transposed to this one."""
    return (
        value.reshape((1,) * (4 - value.ndim) + value.shape).transpose(0, 2, 3, 1)
        if isinstance(value, np.ndarray)
        else value
    )


def _pair(values: Sequence[int] | int) -> list[int]:
    return np.broadcast_to(values, 2).tolist()


OPERATORS: dict[str, Callable[[Arguments], tf.Tensor]] = {
    "conv2d": _convolution,
    "max_pool2d": _max_pool,
    "avg_pool2d": _average_pool,
    "pad": _pad,
    "upsample_nearest2d": _upsample,
    "mean": _mean,
    "hardtanh": _clamp,
    "cat": lambda given: tf.concat(given["tensors"], CHANNELS_LAST[given["dim"]]),
    "add": lambda given: tf.add(_operand(given["self"]), _operand(given["other"])),
    "mul": lambda given: tf.multiply(_operand(given["self"]), _operand(given["other"])),
    "relu": lambda given: tf.nn.relu(given["self"]),
    "relu6": lambda given: tf.nn.relu6(given["self"]),
    "sigmoid": lambda given: tf.sigmoid(given["self"]),
    "silu": lambda given: given["self"] * tf.sigmoid(given["self"]),
    "hardsigmoid": lambda given: tf.nn.relu6(given["self"] + 3) * (1 / 6),
    "hardswish": lambda given: given["self"] * tf.nn.relu6(given["self"] + 3) * (1 / 6),
}

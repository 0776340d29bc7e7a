"""How the coders' operations and NMS are spelt in TensorFlow, using only TFLite's built-in operators."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from detector.exporters.detections import SelectionOps


class TensorFlowOps(SelectionOps):
    def constant(self, values: np.ndarray) -> tf.Tensor:
        return tf.constant(values)

    def sigmoid(self, values: tf.Tensor) -> tf.Tensor:
        # The converter makes tf.sigmoid of an int8 map, and 1 / (1 + exp) too, an int8 operator with steps of 1/256.
        # It also turns a constant divided by a float map into a product if a reshape follows, so nothing is divided.
        return tf.exp(-tf.math.log(1 + tf.exp(-values)))

    def exp(self, values: tf.Tensor) -> tf.Tensor:
        return tf.exp(values)

    def softmax(self, values: tf.Tensor) -> tf.Tensor:
        # A softmax of an int8 map would also become an int8 operator. The tiny term hides it from the converter.
        powers = tf.exp(values - tf.reduce_max(values, -1, keepdims=True))
        return powers / (tf.reduce_sum(powers, -1, keepdims=True) + 1e-30)

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_sum(values, -1)

    def concat(self, parts: Sequence[tf.Tensor], axis: int) -> tf.Tensor:
        return tf.concat(parts, axis)

    def take(self, table: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
        return tf.gather(table, rows)

    def reshape(self, values: tf.Tensor, shape: Sequence[Any]) -> tf.Tensor:
        return tf.reshape(values, shape)

    def transpose(self, values: tf.Tensor, axes: Sequence[int]) -> tf.Tensor:
        return tf.transpose(values, axes)

    def top(self, scores: tf.Tensor, count: int) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.math.top_k(scores, count)

    def nms(
        self, boxes: tf.Tensor, scores: tf.Tensor, iou: float, above: float, limit: int
    ) -> tuple[tf.Tensor, tf.Tensor]:
        return tf.raw_ops.NonMaxSuppressionV4(
            boxes=boxes,
            scores=scores,
            max_output_size=limit,
            iou_threshold=iou,
            score_threshold=above,
            pad_to_max_output_size=True,
        )

    def as_float(self, values: tf.Tensor) -> tf.Tensor:
        return tf.cast(values, tf.float32)

    def clip(self, values: tf.Tensor, low: float, high: float) -> tf.Tensor:
        return tf.clip_by_value(values, low, high)

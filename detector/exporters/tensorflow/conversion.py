"""A graph in, a TFLite file's bytes out."""

import os
import pickle
import sys

import tensorflow as tf

from detector.exporters.coral import without_reshapes
from detector.exporters.targets import Blueprint
from detector.exporters.tensorflow.arrays import TensorFlowOps
from detector.graph.steps import INPUT, Graph

Ranges = dict[str, tuple[float, float]]
NEGLIGIBLE = 1e-30  # but not zero, which would be optimised away


def lower(graph: Graph, images: tf.Tensor, ranges: Ranges) -> dict[str, tf.Tensor]:
    """The channels-last maps. Each range becomes a fake-quant node, which the converter takes as final."""

    def rounded(name: str, values: tf.Tensor) -> tf.Tensor:
        return tf.quantization.fake_quant_with_min_max_args(values, *ranges[name]) if name in ranges else values

    return graph.run(rounded(INPUT, images), lambda name, step: rounded(name, step.in_tensorflow(tf)))


def convert(graph: Graph, blueprint: Blueprint, ranges: Ranges | None) -> tuple[bytes, list[str]]:
    """The file, and the names that its outputs should have."""
    target = blueprint.target
    graph = without_reshapes(graph) if blueprint.for_coral else graph
    names: list[str] = []
    casts_pixels = target.takes_pixels and not ranges

    def whole(images: tf.Tensor) -> list[tf.Tensor]:
        images = tf.cast(images, tf.float32) * (1 / 255) if casts_pixels else images
        maps = lower(graph, images, ranges or {})
        if blueprint.for_coral:  # without a float operator here, the converter would reshape and transpose in int8
            maps = {name: each + NEGLIGIBLE for name, each in maps.items()}
        outputs = target.tail(blueprint, TensorFlowOps(), maps)
        names[:] = outputs
        return list(outputs.values())

    signature = tf.TensorSpec((1, *blueprint.card.image_size, 3), tf.uint8 if casts_pixels else tf.float32, "images")
    function = tf.function(whole, autograph=False).get_concrete_function(signature)
    # Given a tf.Module too, the converter would add a signature, but take three times as long.
    converter = tf.lite.TFLiteConverter.from_concrete_functions([function])
    if blueprint.precision != "fp32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if blueprint.precision == "fp16":
        converter.target_spec.supported_types = [tf.float16]
    if ranges:
        converter.inference_input_type = tf.as_dtype(blueprint.input_type)
        converter.inference_output_type = tf.int8 if blueprint.card.target == "raw" else tf.float32
    return converter.convert(), names


def serve() -> None:
    """Answer each request that the parent process writes to standard input, until it ends this one."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # TensorFlow prints to both
    while True:
        pickle.dump(convert(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()

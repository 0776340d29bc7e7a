"""A graph in, a TFLite file's bytes out."""

import os
import pickle
import sys

import tensorflow as tf

from detector.core.errors import InputError
from detector.exporters.targets import Blueprint
from detector.exporters.tensorflow.arrays import TensorFlowOps
from detector.exporters.tensorflow.lowering import lower
from detector.models.graph import Graph


def convert(
    graph: Graph, blueprint: Blueprint, ranges: dict[str, tuple[float, float]] | None
) -> tuple[bytes, list[str]]:
    """The file, and the names that its outputs should have."""
    target = blueprint.target
    names: list[str] = []
    casts_pixels = target.takes_pixels and not ranges

    def whole(images: tf.Tensor) -> list[tf.Tensor]:
        images = tf.cast(images, tf.float32) * (1 / 255) if casts_pixels else images
        outputs = target.tail(blueprint, TensorFlowOps(), lower(graph, images, ranges or {}))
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
    """Answer the one request that the parent process writes to standard input."""
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # TensorFlow prints to both
    try:
        answer: object = convert(*pickle.load(sys.stdin.buffer))
    except InputError as error:
        answer = error
    with answers:
        pickle.dump(answer, answers)
    os._exit(0)  # TensorFlow takes a second to shut down

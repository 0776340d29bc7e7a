"""What each kind of program requires of a file: its input, and what follows the raw maps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import Coder
from detector.coding.decoding import decode_all
from detector.core.card import ModelCard, Precision
from detector.core.errors import InputError, require_choice
from detector.exporters.detections import final_detections
from detector.quantization.ranges import WEIGHT_LEVELS

Tail = Callable[["Blueprint", ArrayOps, Mapping[str, Array]], dict[str, Array]]


@dataclass(frozen=True)
class Target:
    formats: tuple[str, ...]
    tail: Tail
    needs: frozenset[str] = frozenset()  # the quantities that a head's coder must have
    input_name: str = "images"
    decodes: bool = False  # its tail takes channels-last maps, and computes in float
    takes_pixels: bool = False  # uint8, channels last, in either format


@dataclass(frozen=True)
class Blueprint:
    """The file to write, with every default settled."""

    card: ModelCard
    coder: Coder
    format: str
    precision: Precision
    input_type: str  # of an int8 TFLite file
    confidence: float
    opset: int | None  # None leaves it to the ONNX writer
    dynamic: bool
    weight_levels: int = WEIGHT_LEVELS

    @property
    def target(self) -> Target:
        return TARGETS[self.card.target]


def choose_target(name: str | None, file_format: str, coder: Coder, coder_name: str) -> str:
    quantities = {quantity.name for quantity in coder.quantities}
    suitable = [key for key, target in TARGETS.items() if file_format in target.formats and target.needs <= quantities]
    if name is None:
        return (
            "yolov8"
            if file_format == "onnx" and coder_name in ("yolox", "yolov8")
            else suitable[0]
            if file_format == "onnx"
            else "raw"
        )
    require_choice("target", name, TARGETS)
    if name not in suitable:
        target = TARGETS[name]
        needs = (
            f"format={target.formats[0]}"
            if file_format not in target.formats
            else f"a head with {' and '.join(sorted(target.needs))} maps"
        )
        raise InputError(
            f"target={name} needs {needs}. For this model as {file_format}, choose from: {', '.join(suitable)}."
        )
    return name


def _raw(blueprint: Blueprint, ops: ArrayOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    return dict(maps)


def _yolov5(blueprint: Blueprint, ops: ArrayOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    levels = []
    for boxes, values in decode_all(blueprint.coder, ops, maps):
        near, far = boxes[..., :2], boxes[..., 2:]
        rows = ops.concat([(near + far) * 0.5, far - near, values["objectness"], values["classes"]], -1)
        cells = ops.shape(rows)[2]
        levels.append(ops.reshape(rows, (-1, blueprint.coder.slots * cells, 5 + blueprint.coder.class_count)))
    return {"output0": ops.concat(levels, 1)}


def _yolov8(blueprint: Blueprint, ops: ArrayOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    coder, levels = blueprint.coder, []
    for boxes, values in decode_all(coder, ops, maps):
        near, far = boxes[..., :2], boxes[..., 2:]
        rows = ops.concat([(near + far) * 0.5, far - near, _of_every_class(coder, ops, coder.scores(values))], -1)
        levels.append(ops.reshape(rows, (-1, coder.slots * ops.shape(rows)[2], 4 + coder.class_count)))
    return {"output0": ops.transpose(ops.concat(levels, 1), (0, 2, 1))}


def _of_every_class(coder: Coder, ops: ArrayOps, scores: Array) -> Array:
    """(batch, slots, cells, classes), with zeros for the classes that a slot does not score."""
    if (scored := ops.shape(scores)[3]) == coder.class_count:
        return scores
    one_hot, first = (
        np.eye(coder.class_count, dtype=np.float32)[None, :, None],
        coder.first_class(np.arange(coder.slots)),
    )
    head, *rest = (scores[..., k : k + 1] * ops.constant(one_hot[:, first + k]) for k in range(scored))
    return sum(rest, head)


def _deepstream(blueprint: Blueprint, ops: ArrayOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    coverage, distances = maps.values()
    return {"output_cov/Sigmoid:0": ops.sigmoid(coverage), "output_bbox/BiasAdd:0": distances}


def _peoplenet(blueprint: Blueprint, ops: ArrayOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    coverage, distances = maps.values()
    return {"PartitionedCall:1": distances, "PartitionedCall:0": ops.sigmoid(coverage)}


def _detections(blueprint: Blueprint, ops: ArrayOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    return final_detections(blueprint.coder, ops, maps, blueprint.card, blueprint.confidence)  # type: ignore[arg-type]


GRIDBOX_MAPS = frozenset({"coverage", "distances"})

# ONNX's default is the first that suits the head.
TARGETS = {
    "yolov5": Target(("onnx",), _yolov5, frozenset({"box", "objectness", "classes"}), decodes=True),
    "deepstream": Target(("onnx",), _deepstream, GRIDBOX_MAPS, "input_1:0"),
    "peoplenet": Target(("tflite",), _peoplenet, GRIDBOX_MAPS, "serving_default_input_1:0"),
    "raw": Target(("onnx", "tflite"), _raw),
    "yolov8": Target(("onnx",), _yolov8, decodes=True),
    "detections": Target(("onnx", "tflite"), _detections, decodes=True, takes_pixels=True),
}

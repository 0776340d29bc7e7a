"""What each kind of program requires of a file: its input, and what follows the raw maps."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from detector.coding.arrays import Array, ArrayOps
from detector.coding.coder import Coder
from detector.coding.decoding import decode_all
from detector.core.card import ModelCard, Precision
from detector.core.errors import InputError
from detector.exporters.detections import SelectionOps, final_detections
from detector.quantization.ranges import WEIGHT_LEVELS

if TYPE_CHECKING:
    from detector.exporters.onnx_ops import OnnxOps

Tail = Callable[["Blueprint", Any, Mapping[str, Array]], dict[str, Array]]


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

    card: ModelCard  # its target names the layout, which is all that a runtime needs
    coder: Coder
    format: str
    precision: Precision
    input_type: str  # of an int8 TFLite file
    confidence: float
    opset: int | None  # None leaves it to the ONNX writer
    dynamic: bool
    weight_levels: int = WEIGHT_LEVELS
    symmetric: bool = False  # int8 ONNX, as TensorRT takes it
    for_frigate: bool = False

    @property
    def target(self) -> Target:
        return TARGETS[self.card.target]

    @property
    def target_name(self) -> str:
        """As in target=."""
        return "frigate" if self.for_frigate else next(name for name in CHOICES if self.card.target in CHOICES[name])

    @property
    def candidate_count(self) -> int:
        height, width = self.card.image_size
        return sum(self.coder.slots * (height // stride) * (width // stride) for stride in self.coder.strides)

    @property
    def for_coral(self) -> bool:
        return self.for_frigate and (self.format, self.precision) == ("tflite", "int8")


def choose_layout(name: str | None, file_format: str, card: ModelCard, coder: Coder) -> str:
    """The key of TARGETS that serves target=NAME for this head and format."""
    quantities = {quantity.name for quantity in coder.quantities}
    possible = [key for key, target in TARGETS.items() if file_format in target.formats and target.needs <= quantities]
    if name is None:
        return "yolov8" if card.coder in ("yolox", "yolov8") and "yolov8" in possible else possible[0]
    suitable = {
        choice: found for choice, keys in CHOICES.items() if (found := [key for key in keys if key in possible])
    }
    if name not in suitable:
        target = TARGETS[CHOICES[name][0]]
        needs = (
            f"format={target.formats[0]}"
            if file_format not in target.formats
            else f"a head with {' and '.join(sorted(target.needs))} maps"
        )
        raise InputError(
            f"target={name} needs {needs}. For this model as {file_format}, choose from: {', '.join(suitable)}."
        )
    return suitable[name][0]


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
    boxes, scores = _candidates(blueprint.coder, ops, maps)
    near, far = boxes[..., :2], boxes[..., 2:]
    return {"output0": ops.transpose(ops.concat([(near + far) * 0.5, far - near, scores], -1), (0, 2, 1))}


def _deepstream_yolo(blueprint: Blueprint, ops: "OnnxOps", maps: Mapping[str, Array]) -> dict[str, Array]:
    """Corners, score and class. A row holds one class, so the best pairs of a box and a class each get one."""
    coder, card = blueprint.coder, blueprint.card
    boxes, scores = _candidates(coder, ops, maps)
    count = min(ops.depth(card.merging.max_detections), blueprint.candidate_count * coder.class_count)
    if blueprint.dynamic:  # a smaller image has too few
        boxes, scores = (ops("Pad", each, pads=[0, 0, 0, 0, count // coder.class_count, 0]) for each in (boxes, scores))
    scores, best = ops.top(ops.reshape(scores, (0, -1)), count)
    rows = best // coder.class_count
    corners = (ops("GatherElements", boxes[..., side], rows, axis=1) for side in range(4))
    columns = (*corners, scores, ops.as_float(best - rows * coder.class_count))
    return {"output": ops.concat([each[..., None] for each in columns], -1)}


def _candidates(coder: Coder, ops: ArrayOps, maps: Mapping[str, Array]) -> tuple[Array, Array]:
    """Every slot's corners, (batch, N, 4), and its scores, (batch, N, classes)."""
    level_boxes, level_scores = [], []
    for boxes, values in decode_all(coder, ops, maps):
        scores, count = _of_every_class(coder, ops, coder.scores(values)), coder.slots * ops.shape(boxes)[2]
        level_boxes.append(ops.reshape(boxes, (-1, count, 4)))
        level_scores.append(ops.reshape(scores, (-1, count, coder.class_count)))
    return ops.concat(level_boxes, 1), ops.concat(level_scores, 1)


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


def _detections(blueprint: Blueprint, ops: SelectionOps, maps: Mapping[str, Array]) -> dict[str, Array]:
    return final_detections(blueprint.coder, ops, maps, blueprint.card, blueprint.confidence)


GRIDBOX_MAPS = frozenset({"coverage", "distances"})

# The layouts, by the names that cards store. The default is the first that suits a head, or yolov8 for its kin.
TARGETS = {
    "yolov5": Target(("onnx",), _yolov5, frozenset({"box", "objectness", "classes"}), decodes=True),
    "deepstream": Target(("onnx",), _deepstream, GRIDBOX_MAPS, "input_1:0"),
    "raw": Target(("onnx", "tflite"), _raw),
    "yolov8": Target(("onnx",), _yolov8, decodes=True),
    "deepstream_yolo": Target(("onnx",), _deepstream_yolo, input_name="input", decodes=True),
    "peoplenet": Target(("tflite",), _peoplenet, GRIDBOX_MAPS, "serving_default_input_1:0"),
    "detections": Target(("onnx", "tflite"), _detections, decodes=True, takes_pixels=True),
}
# What target= takes. Each stands for the first of its layouts that suits the head and the format.
CHOICES = {
    **{name: (name,) for name in ("raw", "yolov8", "yolov5", "detections", "peoplenet")},
    "deepstream": ("deepstream", "deepstream_yolo"),
    "frigate": ("yolov8", "detections"),
}

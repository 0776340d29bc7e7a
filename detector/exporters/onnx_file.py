"""Writing ONNX: from the operators' records or, for a float network that has other operators, with torch's exporter."""

from collections.abc import Callable
from functools import partial

import numpy as np
import onnx
from torch import nn

from detector.core.card import METADATA_KEY
from detector.exporters.onnx_ops import OnnxOps, Value
from detector.exporters.onnx_qdq import lower_quantized, lower_symmetric
from detector.exporters.targets import Blueprint
from detector.exporters.torch_onnx import exported_by_torch
from detector.graph.folding import for_export
from detector.graph.operators import Concatenation, Sum
from detector.graph.steps import Graph, Operator, UnsupportedError
from detector.graph.tracing import trace
from detector.models.checkpoint import Ranges
from detector.quantization.equalization import equalized
from detector.quantization.ranges import NARROW_WEIGHT_LEVELS
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.runtime.backends.onnx_runtime import PRODUCER

DEFAULT_OPSET = 17
Body = Callable[[OnnxOps, Value], dict[str, Value]]  # from images to maps


def onnx_content(network: nn.Module, blueprint: Blueprint, ranges: Ranges | None) -> bytes:
    card, target = blueprint.card, blueprint.target
    body, opset = _body(network, blueprint, ranges)
    ops = OnnxOps(opset)
    if target.takes_pixels:
        source = ops.input(target.input_name, np.uint8, (1, *card.image_size, 3))
        images = ops.transpose(ops.as_float(source), (0, 3, 1, 2)) / 255
    else:
        shape = ("batch", 3, "height", "width") if blueprint.dynamic else (1, 3, *card.image_size)
        source = images = ops.input(target.input_name, np.float32, shape)

    # Only the network is in fp16: a decode in fp16 would move boxes by whole pixels.
    maps = body(ops, ops.cast(images, np.float16) if blueprint.precision == "fp16" else images)
    maps = {name: ops.as_float(each) for name, each in maps.items()}
    if target.decodes:
        maps = {name: ops.transpose(each, (0, 2, 3, 1)) for name, each in maps.items()}

    model = ops.model(source, target.tail(blueprint, ops, maps))
    _name_free_axes(model.graph)
    # Our runtime guards other producers' files against the overflow of full int8 weights.
    may_overflow = blueprint.symmetric and blueprint.weight_levels > NARROW_WEIGHT_LEVELS
    model.producer_name = f"{PRODUCER} for TensorRT" if may_overflow else PRODUCER
    onnx.helper.set_model_props(model, {METADATA_KEY: card.to_json(), **_yolo_metadata(blueprint)})
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _yolo_metadata(blueprint: Blueprint) -> dict[str, str]:
    """What programs written for Ultralytics' files look up, each value as Python prints it."""
    card = blueprint.card
    keys: dict[str, object] = {"stride": max(blueprint.coder.strides), "names": dict(enumerate(card.class_names))}
    if card.target == "yolov8":
        keys |= {
            "stride": SIZE_MULTIPLE,  # they pad to a multiple of it
            "description": f"A {card.coder} model with the outputs of YOLOv8",
            "task": "detect",
            "batch": 1,
            "imgsz": list(card.image_size),
            "channels": 3,
            "end2end": False,
            "args": {"batch": 1, "dynamic": blueprint.dynamic, "nms": False},
        }
    return {key: str(value) for key, value in keys.items()}


def _lower(graph: Graph, ops: OnnxOps, images: Value) -> dict[str, Value]:
    def execute(name: str, step: Operator) -> Value:
        # OpenCV 4 fails on a concatenation that is added to a convolution, as in attention: both work in place.
        is_added = any(isinstance(graph.steps.get(each), Sum) for each in graph.consumers[name])
        result = step.in_onnx(ops)
        return ops("Identity", result) if is_added and isinstance(step, Concatenation) else result

    return graph.run(images, execute)


def _body(network: nn.Module, blueprint: Blueprint, ranges: Ranges | None) -> tuple[Body, int]:
    """The network, and the opset in which it is written."""
    height, width = size = blueprint.card.image_size
    try:
        graph = trace(network, size)
        if blueprint.dynamic and _form(graph) != _form(trace(network, (height + SIZE_MULTIPLE, width + SIZE_MULTIPLE))):
            raise UnsupportedError("This network's operators depend on its input's size, so int8 needs dynamic=false.")
    except UnsupportedError:
        if ranges:
            raise
        model = exported_by_torch(network, blueprint, blueprint.opset or DEFAULT_OPSET)

        def included(ops: OnnxOps, images: Value) -> dict[str, Value]:
            return dict(zip(blueprint.coder.maps, ops.include(model.graph, images), strict=True))

        return included, model.opset_import[0].version
    graph = for_export(equalized(graph, ranges or {}))
    in_int8 = lower_symmetric if blueprint.symmetric else lower_quantized
    body = partial(in_int8, graph, ranges, blueprint.weight_levels) if ranges else partial(_lower, graph)
    return body, blueprint.opset or DEFAULT_OPSET


def _form(graph: Graph) -> str:
    """All but the values of its tensors."""
    steps = for_export(graph).steps.items()
    return repr([(name, step.mapped(lambda value: getattr(value, "size", value))) for name, step in steps])


def _name_free_axes(graph: onnx.GraphProto) -> None:
    for index, output in enumerate(graph.output):
        axes = output.type.tensor_type.shape.dim
        names = (
            ("batch", "candidates", "candidates")
            if len(axes) == 3
            else ("batch", "", f"rows_{index}", f"columns_{index}")
        )
        for axis, name in zip(axes, names, strict=False):
            if not axis.dim_value:
                axis.dim_param = name

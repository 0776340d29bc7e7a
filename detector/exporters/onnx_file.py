"""Writing ONNX. torch's TorchScript exporter is used because it writes any opset from 11 as asked."""

import io
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from detector.core.card import METADATA_KEY
from detector.core.errors import InputError, first_line
from detector.exporters.onnx_ops import DynamicOnnxOps, OnnxOps, QuantizedBody
from detector.exporters.targets import Blueprint
from detector.models.checkpoint import Ranges
from detector.models.network import Network
from detector.models.tracing import trace
from detector.quantization.layout import integer_graph


class _Whole(nn.Module):
    def __init__(self, body: nn.Module, blueprint: Blueprint) -> None:
        super().__init__()
        self.body, self.blueprint = body, blueprint
        self.output_names: list[str] = []

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        blueprint, target = self.blueprint, self.blueprint.target
        if target.takes_pixels:
            images = images.float().permute(0, 3, 1, 2) / 255
        if blueprint.precision == "fp16":  # only the network: a decode in fp16 would move boxes by whole pixels
            maps = {name: each.float() for name, each in self.body(images.half()).items()}
        else:
            maps = self.body(images)
        if target.decodes:
            maps = {name: each.permute(0, 2, 3, 1) for name, each in maps.items()}
        outputs = target.tail(blueprint, DynamicOnnxOps() if blueprint.dynamic else OnnxOps(), maps)
        self.output_names[:] = outputs
        return tuple(outputs.values())


def write_onnx(path: Path, network: Network, blueprint: Blueprint, ranges: Ranges | None) -> None:
    card, target = blueprint.card, blueprint.target
    network = network.requires_grad_(False)
    body = QuantizedBody(integer_graph(trace(network, card.image_size)), ranges) if ranges else network
    whole = _Whole(body.half() if blueprint.precision == "fp16" else body, blueprint).eval()
    example = torch.zeros(1, *card.image_size, 3, dtype=torch.uint8)
    example = example if target.takes_pixels else example.permute(0, 3, 1, 2).float()
    shapes = [list(each.shape) for each in whole(example)]

    free_axes = {}
    if blueprint.dynamic:
        free_axes[target.input_name] = {0: "batch", 2: "height", 3: "width"}
        for index, (name, shape) in enumerate(zip(whole.output_names, shapes, strict=True)):
            sizes = {1: "candidates"} if len(shape) == 3 else {2: f"rows_{index}", 3: f"columns_{index}"}
            free_axes[name] = {0: "batch", **sizes}

    written = io.BytesIO()
    try:
        torch.onnx.export(
            whole,
            (example,),
            written,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=blueprint.opset,
            input_names=[target.input_name],
            output_names=list(whole.output_names),
            dynamic_axes=free_axes,
        )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"This model cannot be written with opset={blueprint.opset}: {first_line(error)}") from None

    model = onnx.load_from_string(written.getvalue())
    for output, shape in zip(model.graph.output, shapes, strict=True):
        for axis, (dimension, length) in enumerate(zip(output.type.tensor_type.shape.dim, shape, strict=True)):
            if axis not in free_axes.get(output.name, ()):  # shape inference loses some
                dimension.dim_value = length
    yolov5_keys = {
        "stride": str(max(blueprint.coder.strides)),
        "names": repr(dict(enumerate(card.class_names))),
    }
    onnx.helper.set_model_props(model, {METADATA_KEY: card.to_json(), **yolov5_keys})
    onnx.checker.check_model(model)
    path.write_bytes(model.SerializeToString())

"""torch's own ONNX exporter, for a network with an operator that has no record. It takes several times as long."""

import copy
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import onnx
import torch
from torch import nn

from detector.core.errors import InputError, first_line
from detector.core.log_levels import loggers_at
from detector.exporters.targets import Blueprint

LOGGERS = ("torch.onnx", "onnxscript", "onnx_ir")


def exported_by_torch(network: nn.Module, blueprint: Blueprint, opset: int) -> onnx.ModelProto:
    """The network alone. If the user chose no opset and this one is out of reach, it is in torch's lowest."""
    dtype = torch.float16 if blueprint.precision == "fp16" else torch.float32
    images = torch.zeros(2 if blueprint.dynamic else 1, 3, *blueprint.card.image_size, dtype=dtype)
    free = (dict.fromkeys((0, 2, 3), torch.export.Dim.AUTO),) if blueprint.dynamic else None
    network = copy.deepcopy(network).to(dtype).to(memory_format=torch.contiguous_format).eval()
    try:
        with _without_advice():
            program = torch.onnx.export(
                network, (images,), opset_version=opset, dynamic_shapes=free, input_names=["body"], verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        raise InputError(f"torch cannot write this network as ONNX: {first_line(error.__cause__ or error)}") from None
    assert program
    model = program.model_proto
    if blueprint.opset not in (None, lowest := model.opset_import[0].version):
        raise InputError(
            f"This network cannot be written with opset={opset}. Leave that key out, or give opset={lowest}."
        )
    if free and any(model.graph.input[0].type.tensor_type.shape.dim[axis].dim_value for axis in free[0]):
        raise InputError("This network takes only one input size, so it needs dynamic=false.")
    return model


@contextmanager
def _without_advice() -> Iterator[None]:
    """The exporter logs a traceback when it cannot reach an opset, and warns of its own deprecated calls."""
    with loggers_at(logging.CRITICAL, LOGGERS), warnings.catch_warnings(action="ignore", category=FutureWarning):
        yield

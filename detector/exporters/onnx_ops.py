"""How the coders' operations, NMS and int8 rounding are spelt in ONNX."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from detector.exporters.detections import SelectionOps
from detector.models import tracing
from detector.models.arrays import TorchOps
from detector.models.checkpoint import Ranges
from detector.models.graph import INPUT, Graph, Step
from detector.models.heads.head import Maps
from detector.quantization.layout import affine
from detector.quantization.simulation import weight_scales


class OnnxOps(TorchOps, SelectionOps):
    def top(self, scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
        return scores.topk(count)

    def nms(self, boxes: Tensor, scores: Tensor, iou: float, above: float, limit: int) -> tuple[Tensor, Tensor]:
        kept = _NonMaxSuppression.apply(boxes[None], scores[None, None], *map(torch.tensor, ([limit], [iou], [above])))[
            :, 2
        ]
        return torch.cat([kept, torch.zeros(limit, dtype=torch.long)])[:limit], torch._shape_as_tensor(kept)

    def as_float(self, values: Tensor) -> Tensor:
        return values.float()

    def clip(self, values: Tensor, low: float, high: float) -> Tensor:
        return values.clamp(low, high)


class DynamicOnnxOps(OnnxOps):
    """Sizes stay tensors, so the graph works out its grids at run time."""

    def shape(self, values: Tensor) -> Sequence[Any]:
        return values.shape

    def grid(self, rows: Any, columns: Any) -> Tensor:
        row, column = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
        return torch.stack([column, row], dim=-1).reshape(-1, 2).float()


class QuantizedBody(torch.nn.Module):
    """The graph in QDQ form: integer weights, and a QuantizeLinear and DequantizeLinear at each range."""

    def __init__(self, graph: Graph, ranges: Ranges) -> None:
        super().__init__()
        self.graph, self.ranges = tracing.fold(graph), ranges
        self.constants = {step.name: self._integer_weights(step) for step in self.graph.steps if step.kind == "conv2d"}

    def forward(self, images: Tensor) -> Maps:
        return self.graph.run(self._rounded(INPUT, images), self._execute)

    def _integer_weights(self, step: Step) -> dict[str, tuple[Tensor, Tensor]]:
        weight, bias = step.arguments["weight"], step.arguments["bias"]
        scales = weight_scales(weight, bias)
        bias_scales = scales.flatten() * affine(*self.ranges[step.inputs[0]])[0]
        return {
            "weight": ((weight / scales).round().to(torch.int8).contiguous(), scales.flatten()),
            "bias": ((bias / bias_scales).round().clamp(-(2**30), 2**30).int(), bias_scales),
        }

    def _execute(self, step: Step, arguments: dict[str, Any]) -> Tensor:
        weights = {name: _Dequantize.apply(*parts) for name, parts in self.constants.get(step.name, {}).items()}
        return self._rounded(step.name, tracing.execute(step, arguments | weights))

    def _rounded(self, name: str, values: Tensor) -> Tensor:
        if name not in self.ranges:
            return values
        scale, zero_point = affine(*self.ranges[name])
        return torch.fake_quantize_per_tensor_affine(values, scale, zero_point + 128, 0, 255)


# The tracer needs only a result of the right rank from these; `symbolic` is what gets written.


class _Dequantize(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, integers: Tensor, scales: Tensor) -> Tensor:
        return torch.zeros_like(integers, dtype=torch.float32)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("DequantizeLinear", *inputs, axis_i=0)


class _NonMaxSuppression(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, *inputs: Tensor) -> Tensor:
        return torch.zeros(1, 3, dtype=torch.long)

    @staticmethod
    def symbolic(graph: Any, *inputs: Any) -> Any:
        return graph.op("NonMaxSuppression", *inputs)

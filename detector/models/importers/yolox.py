"""YOLOX's published ONNX files. Tensor names differ from one export to the next, so only the graph's shape counts."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from detector.core.card import Merging, ModelCard
from detector.core.errors import InputError, first_line
from detector.models.architecture import Architecture, Part
from detector.models.importers.batch_norm import load_folded
from detector.models.layers import Conv, CrossStage
from detector.models.network import Network
from detector.runtime.backends.onnx_library import onnxruntime

STRIDES = [8, 16, 32]
RESIDUALS = 7  # in the backbone, for each third of YOLOX-L's depth
# The files hold no names. These are the 80 classes of COCO, which the published ones were trained on.
COCO_CLASSES = (
    "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat", "traffic light",
    "fire hydrant", "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
    "elephant", "bear", "zebra", "giraffe", "backpack", "umbrella", "handbag", "tie", "suitcase", "frisbee", "skis",
    "snowboard", "sports ball", "kite", "baseball bat", "baseball glove", "skateboard", "surfboard",
    "tennis racket", "bottle", "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich",
    "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch", "potted plant", "bed",
    "dining table", "toilet", "tv", "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven",
    "toaster", "sink", "refrigerator", "book", "clock", "vase", "scissors", "teddy bear", "hair drier",
    "toothbrush",
)  # fmt: skip


def is_yolox(path: Path) -> bool:
    """Whether an ONNX file ends in one row for each cell, with a box, an objectness and the classes."""
    graph = _load(path).graph
    if len(graph.output) != 1 or len(image := _shape(graph.input[0])) != 4 or len(rows := _shape(graph.output[0])) != 3:
        return False
    return rows[1] == sum((image[2] // stride) * (image[3] // stride) for stride in STRIDES) > 0 and rows[2] > 5


def read_yolox(path: Path) -> tuple[ModelCard, Network]:
    if not is_yolox(path):
        raise InputError(f"{path} is an export. Of ONNX files, only YOLOX's can be trained or exported again.")
    graph = _load(path).graph
    (_, _, height, width), count = _shape(graph.input[0]), _shape(graph.output[0])[2] - 5
    names = COCO_CLASSES if count == len(COCO_CLASSES) else tuple(f"class_{index}" for index in range(count))
    card = ModelCard(names, (height, width), "letterbox", "yolox", {"strides": STRIDES}, Merging(iou=0.65))
    try:
        convolutions = _convolutions(graph)
        network = Network(_architecture(graph, convolutions), card).eval()
        convolutions[0] = _as_plain_stem(convolutions[0][0]), convolutions[0][1]
        for layer, (weight, bias) in zip(_in_graph_order(network), convolutions, strict=True):
            if isinstance(layer, Conv):
                load_folded(layer, weight, bias)
            else:
                layer.load_state_dict({"weight": weight, "bias": bias})
        _require_same_scores(path, network, card)
    except (ValueError, RuntimeError, LookupError) as error:
        raise InputError(f"{path} ends as a YOLOX model does, but has other layers: {first_line(error)}") from None
    return card, network


def _load(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load(path, load_external_data=False)
    except Exception as error:  # protobuf's errors share no narrower base with the system's
        raise InputError(f"{path} is not an ONNX file that can be read: {first_line(error)}") from None


def _shape(value: onnx.ValueInfoProto) -> list[int]:
    return [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]


def _convolutions(graph: onnx.GraphProto) -> list[tuple[Tensor, Tensor]]:
    """Weights and biases, depth first from the output, with each node after its inputs from first to last."""
    makers = {name: node for node in graph.node for name in node.output}
    stored = {each.name: each for each in graph.initializer if not onnx.external_data_helper.uses_external_data(each)}
    found, seen, pending = [], set(), [(graph.output[0].name, False)]
    while pending:
        name, has_inputs = pending.pop()
        if has_inputs and makers[name].op_type == "Conv":
            weight, bias = (torch.tensor(onnx.numpy_helper.to_array(stored[key])) for key in makers[name].input[1:])
            found.append((weight.float(), bias.float()))
        elif name in makers and name not in seen:
            seen.add(name)
            pending += [(name, True), *((each, False) for each in reversed(makers[name].input))]
    return found


def _architecture(graph: onnx.GraphProto, convolutions: list[tuple[Tensor, Tensor]]) -> Architecture:
    (stem, _), (second, _), *_, (classes, _) = convolutions
    depthwise, sums = second.shape[1] == 1, sum(node.op_type == "Add" for node in graph.node)
    shared = {"width": len(stem) / 64, "depth": sums // RESIDUALS / 3, "depthwise": depthwise, "activation": "silu"}
    head = {"tower_channels": classes.shape[1], "depthwise": depthwise, "activation": "silu"}
    return Architecture(Part("yolox", shared), Part("pan", shared), Part("yolox", head))


def _as_plain_stem(weight: Tensor) -> Tensor:
    """The file's stem reads BGR in 0..255, with the four pixels of each 2×2 block as channels, column by column."""
    by_pixel = weight.unflatten(1, (2, 2, 3)).flip(3) * 255  # filter, block column, block row, colour, row, column
    return by_pixel.permute(0, 3, 4, 2, 5, 1).reshape(-1, 3, 6, 6)


def _in_graph_order(network: Network) -> Iterator[nn.Module]:
    before_level = {
        8: ("reduce_32", "down_16", "reduce_16", "down_8"),
        16: ("shrink_8", "up_16"),
        32: ("shrink_16", "up_32"),
    }
    yield from _convs(network.backbone)
    for stride, neck_layers in before_level.items():
        level = f"head.levels.{stride}"
        box, objectness, classes = (f"head.outputs.{each}_{stride}" for each in ("box", "objectness", "classes"))
        head_layers = (f"{level}.stem", f"{level}.box", box, objectness, f"{level}.classes", classes)
        for name in (*(f"neck.{each}" for each in neck_layers), *head_layers):
            yield from _convs(network.get_submodule(name))


def _convs(layer: nn.Module) -> Iterator[nn.Module]:
    if isinstance(layer, Conv | nn.Conv2d):
        yield layer
        return
    for part in (
        [layer.main, layer.blocks, layer.bypass, layer.join] if isinstance(layer, CrossStage) else layer.children()
    ):
        yield from _convs(part)


@torch.no_grad()
def _require_same_scores(path: Path, network: Network, card: ModelCard) -> None:
    """A file with another activation or wiring has the same weights, so the two are run side by side."""
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 3, *card.image_size)).astype(np.float32)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    (rows,) = session.run(None, {session.get_inputs()[0].name: pixels})
    maps = network(torch.from_numpy(pixels).flip(1) / 255)
    scores = torch.cat([maps[f"classes_{stride}"].flatten(2) for stride in STRIDES], 2).sigmoid().mT
    if not np.allclose(scores, rows[..., 5:], atol=1e-3):
        raise ValueError("with its weights, YOLOX's layers give other scores")

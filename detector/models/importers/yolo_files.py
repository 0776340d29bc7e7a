"""The `.pt` detectors of YOLOv5 and of Ultralytics, which are pickled modules with one flat list of layers."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from detector.core.card import LARGEST_SIDE, Merging, ModelCard, round_up
from detector.core.errors import InputError
from detector.models.architecture import Architecture, Part
from detector.models.importers.pickles import Mismatch, Pickled, copy_layer, unpickle
from detector.models.network import Network
from detector.runtime.backends.base import SIZE_MULTIPLE

STRIDES = [8, 16, 32]
USUAL_SIDE = 640
BODY_KINDS = ("Conv", "C3", "C2f", "C3k2", "SPPF", "C2PSA", "Upsample", "Concat")
OTHER_KINDS = {
    "Segment": "a segmentation model",
    "Classif": "a classification model",
    "Pose": "a pose model",
    "OBB": "a model of rotated boxes",
    "World": "a YOLO-World model",
    "YOLOE": "a YOLOE model",
    "RTDETR": "an RT-DETR model",
    "v10Detect": "a YOLOv10 model",
    "RepNCSPELAN": "a YOLOv9 model",
    "A2C2f": "a YOLO12 model",
    "models.common.Focus": "a YOLOv5 model from before v6.0, with a Focus layer",
    "models.common.RepConv": "a YOLOv7 model",
    "models.common.SPPCSPC": "a YOLOv7 model",
}
WHAT_OPENS = "Of other programs' .pt files, the detectors of YOLOv5 (v6, v7 and u), YOLOv8, YOLO11 and YOLO26 open."
# The layers of each neck in the files' order: ours by name, None for an upsampling, and for a concatenation, a list
# of the layer that it joins to the last one.
NECK_LAYERS: dict[str, list[Any]] = {
    "pan": [
        "reduce_32", None, ["stride 16"], "down_16", "reduce_16", None, ["stride 8"], "down_8",
        "shrink_8", ["reduce_16"], "up_16", "shrink_16", ["reduce_32"], "up_32",
    ],
    "c2f": [
        None, ["stride 16"], "down_16", None, ["stride 8"], "down_8",
        "shrink_8", ["down_16"], "up_16", "shrink_16", ["stride 32"], "up_32",
    ],
}  # fmt: skip


def read_yolo_file(path: Path, classes: Sequence[str]) -> tuple[ModelCard, Network]:
    """`classes` are those that the pickle names."""
    for marker, kind in OTHER_KINDS.items():
        if any(marker in name for name in classes):
            raise InputError(f"{path} is {kind}. {WHAT_OPENS}")
    if not any(name.endswith(".Detect") for name in classes):
        raise InputError(f"{path} needs {', '.join(sorted(classes)[:3])}, and nothing in a file is run. {WHAT_OPENS}")
    content = unpickle(path, classes)
    content = content if isinstance(content, dict) else {"model": content}
    try:
        model = content.get("ema") or content["model"]
        *layers, detect = model.model.layers
        detect.require("Detect")
        if len(detect.f) != len(STRIDES):
            raise Mismatch(f"its head has {len(detect.f)} levels in place of {len(STRIDES)}")
        head, card = _describe_head(model, detect, _side(content))
        network = Network(Architecture(*_describe_body(layers), head), card)
        _copy_body(layers, detect, network)
        (_copy_anchored_head if head.name == "yolo" else _copy_towers)(detect, network)
    except (Mismatch, AttributeError, LookupError, ValueError) as error:
        raise InputError(f"{path} has a custom architecture: {str(error).rstrip('.')}. {WHAT_OPENS}") from None
    return card, network


def _side(content: dict[str, Any]) -> int:
    """The size that an Ultralytics model was trained at."""
    side = (content.get("train_args") or {}).get("imgsz")
    return side if isinstance(side, int) and SIZE_MULTIPLE <= side <= LARGEST_SIDE else USUAL_SIDE


def _describe_head(model: Pickled, detect: Pickled, side: int) -> tuple[Part, ModelCard]:
    given = getattr(model, "names", range(detect.nc))
    names, size = tuple(str(given[index]) for index in range(detect.nc)), round_up((side, side), SIZE_MULTIPLE)
    if hasattr(detect, "m"):
        anchors = detect.anchors.float() * torch.tensor(STRIDES)[:, None, None]
        return Part("yolo"), ModelCard(
            names, size, "letterbox", "yolo", {"strides": STRIDES, "anchors": anchors.tolist()}
        )
    box, classes = detect.cv2.layers[0].layers, detect.cv3.layers[0].layers
    options = {
        "box_channels": box[-1].in_channels,
        "class_channels": classes[-1].in_channels,
        "depthwise": classes[0].kind == "Sequential",
        "activation": _activation(box[0]),
    }
    constants = {"strides": STRIDES, "bins": detect.reg_max}
    return Part("yolov8", options), ModelCard(names, size, "letterbox", "yolov8", constants, Merging(iou=0.7))


def _describe_body(layers: list[Pickled]) -> tuple[Part, Part]:
    """The backbone and neck that these layers would be. Copying them then checks that they are."""
    for layer in layers:
        if layer.kind not in BODY_KINDS:
            raise Mismatch(f"it has a {layer.kind} layer")
    layers[0].require("Conv")
    width = layers[0].conv.out_channels / 64
    shared = {"width": width, "activation": _activation(layers[0])}
    layers[2].require("C3", "C2f", "C3k2")
    if layers[2].kind == "C3":
        shared["depth"] = len(layers[2].m.layers) / 3
        return Part("csp", shared), Part("pan", shared)
    units = [[*map(_unit, each.m.layers)] for each in layers if each.kind in ("C2f", "C3k2")]
    pool, after = layers[9:11]
    pool.require("SPPF")
    shared["max_channels"] = round(pool.cv2.conv.out_channels / width)
    backbone = {
        "units": units[:4],
        "widen_early": layers[2].kind == "C3k2",
        "attention": len(after.m.layers) if after.kind == "C2PSA" else 0,
        "linear_pool": pool.cv1.act.kind == "Identity",
        "residual_pool": bool(getattr(pool, "add", False)),
    }
    return Part("c2f", shared | backbone), Part("c2f", shared | {"units": units[4:]})


def _activation(conv: Pickled) -> str:
    conv.act.require("SiLU", "ReLU")
    return conv.act.kind.lower()


def _unit(block: Pickled) -> str:
    block.require("Bottleneck", "C3k", "Sequential")
    if block.kind != "Bottleneck":
        return "nested" if block.kind == "C3k" else "attentive"
    if block.cv1.conv.out_channels < block.cv1.conv.in_channels:
        return "narrow"
    return "residual" if block.add else "plain"


def _copy_body(layers: list[Pickled], detect: Pickled, network: Network) -> None:
    stem, stages, pool = network.backbone.children()
    ours: list[Any] = [stem, *(layer for stage in stages.children() for layer in stage.children())]
    ours += list(pool) if isinstance(pool, nn.Sequential) else [pool]
    numbers = {"stride 8": 4, "stride 16": 6, "stride 32": len(ours) - 1}
    for entry in NECK_LAYERS[network.architecture.neck.name]:
        numbers |= {entry: len(ours)} if isinstance(entry, str) else {}
        ours.append(network.neck.get_submodule(entry) if isinstance(entry, str) else entry)

    for theirs, layer in zip(layers, ours, strict=False):
        if layer is None:
            theirs.require("Upsample", f=-1, mode="nearest", scale_factor=2)
        elif isinstance(layer, list):
            theirs.require("Concat", f=[-1, numbers[layer[0]]])
        else:
            copy_layer(theirs, layer)
            theirs.require(theirs.kind, f=-1)
    detect.require("Detect", f=[numbers[name] for name in ("down_8", "up_16", "up_32")])


def _copy_anchored_head(detect: Pickled, network: Network) -> None:
    """One convolution for each level becomes three: box, objectness and classes."""
    depths = {"box": 4, "objectness": 1, "classes": detect.nc}
    for stride, theirs in zip(STRIDES, detect.m.layers, strict=True):
        for kind in ("weight", "bias"):
            by_anchor = getattr(theirs, kind).unflatten(0, (-1, sum(depths.values())))
            for quantity, rows in zip(depths, by_anchor.split([*depths.values()], dim=1), strict=True):
                network.head.outputs[f"{quantity}_{stride}"].load_state_dict({kind: rows.flatten(0, 1)}, strict=False)


def _copy_towers(detect: Pickled, network: Network) -> None:
    """YOLO26's second pair of towers, which needs no NMS and is the less accurate, is left out."""
    for quantity, towers in (("sides", detect.cv2), ("classes", detect.cv3)):
        for stride, tower in zip(STRIDES, towers.layers, strict=True):
            (*inner, output), name = tower.layers, f"{quantity}_{stride}"
            for theirs, ours in zip(inner, network.head.get_submodule(f"towers.{name}").children(), strict=True):
                copy_layer(theirs, ours)
            network.head.outputs[name].load_state_dict({"weight": output.weight, "bias": output.bias})

"""Reading a YOLOv5 v6 or v7 file, which is a pickled module, without its code."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from detector.core.card import ModelCard
from detector.core.errors import InputError
from detector.models.architecture import Architecture, Part
from detector.models.importers import Imported

IMAGE_SIZE = (640, 640)
STRIDES = [8, 16, 32]
DETECT = "model.24."

LAYER_CLASSES = {
    *(f"models.yolo.{name}" for name in ("Model", "DetectionModel", "Detect")),
    *(f"models.common.{name}" for name in ("Conv", "C3", "Bottleneck", "SPPF", "Concat")),
    *(
        f"torch.nn.modules.{name}"
        for name in (
            "container.Sequential", "container.ModuleList", "conv.Conv2d", "batchnorm.BatchNorm2d",
            "batchnorm.SyncBatchNorm", "activation.SiLU", "pooling.MaxPool2d", "upsampling.Upsample",
        )
    ),
}  # fmt: skip
# What training leaves beside the model: its options' paths, its best fitness and its class weights.
RECORD_CLASSES = {
    *(f"{module}.{kind}Path" for module in ("pathlib", "pathlib._local") for kind in ("Posix", "Windows")),
    *(f"numpy.{core}.multiarray.{name}" for core in ("core", "_core") for name in ("scalar", "_reconstruct")),
    "numpy.dtype",
    "numpy.ndarray",
    "argparse.Namespace",
}
OTHER_KINDS = {
    "ultralytics.": "an Ultralytics model (YOLOv8 or later, or an anchor-free YOLOv5u)",
    "Segment": "a YOLOv5 segmentation model",
    "Classif": "a YOLOv5 classification model",
    "models.common.Focus": "a YOLOv5 model from before v6.0, with a Focus layer",
    "models.common.RepConv": "a YOLOv7 model",
    "models.common.SPPCSPC": "a YOLOv7 model",
}
LAYERS = {
    0: "backbone.stem",
    **{number: f"backbone.stages.{(number - 1) // 2}.{(number - 1) % 2}" for number in range(1, 9)},
    9: "backbone.pool",
    10: "neck.reduce_32", 13: "neck.down_16", 14: "neck.reduce_16", 17: "neck.down_8",
    18: "neck.shrink_8", 20: "neck.up_16", 21: "neck.shrink_16", 23: "neck.up_32",
}  # fmt: skip
PARTS = {
    r"blocks\.(\d+)\.cv1": r"blocks.\1.point",
    r"blocks\.(\d+)\.cv2": r"blocks.\1.spatial",
    r"pool\.cv1": "pool.reduce",
    r"pool\.cv2": "pool.join",
    "cv3": "join",
    "cv1": "main",
    "cv2": "bypass",
}


class _Layer(nn.Module):
    """Stands in for every layer class: it keeps the attributes and has no behaviour."""


class _Record:
    """Stands in for what is never read."""

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, _: object) -> None: ...


def read_yolov5(path: Path, classes: Sequence[str]) -> Imported:
    _refuse_other_kinds(path, classes)
    stand_ins: list[Any] = [(type("StandIn", (_Layer if n in LAYER_CLASSES else _Record,), {}), n) for n in classes]
    with torch.serialization.safe_globals(stand_ins):
        content = torch.load(path, map_location="cpu", weights_only=True)
    model = content.get("ema") or content["model"] if isinstance(content, dict) else content
    state = model.float().state_dict()
    if "model.33.anchors" in state:
        raise InputError(f"{path} is a four-level YOLOv5 model (a '6' model). Only three-level ones open.")
    if state.get(DETECT + "anchors", torch.empty(0)).shape[::2] != (3, 2):
        raise InputError(f"{path} is a YOLOv5 model of a custom architecture. Only v6 and v7's n to x open.")

    anchors = state[DETECT + "anchors"].numpy() * np.array(STRIDES)[:, None, None]
    class_count = len(state[DETECT + "m.0.bias"]) // anchors.shape[1] - 5
    names = getattr(model, "names", range(class_count))
    class_names = tuple(str(names[index]) for index in range(class_count))
    card = ModelCard(class_names, IMAGE_SIZE, "letterbox", "yolo", {"strides": STRIDES, "anchors": anchors.tolist()})
    size = {"width": model.yaml["width_multiple"], "depth": model.yaml["depth_multiple"], "activation": "silu"}
    architecture = Architecture(Part("csp", size), Part("pan", size), Part("yolo"))

    weights = {_our_name(name): tensor for name, tensor in state.items() if not name.startswith(DETECT)}
    return Imported(card, architecture, weights | _split_detect(state, class_count))


def _refuse_other_kinds(path: Path, classes: Sequence[str]) -> None:
    unknown = sorted(set(classes) - LAYER_CLASSES - RECORD_CLASSES)
    kinds = [kind for marker, kind in OTHER_KINDS.items() if any(marker in name for name in unknown)]
    if kinds:
        raise InputError(f"{path} is {kinds[0]}. Of other programs' .pt files, only YOLOv5 v6 and v7 detectors open.")
    if unknown or "models.yolo.Detect" not in classes:
        needs = ", ".join((unknown or sorted(classes))[:3])
        raise InputError(f"{path} is no YOLOv5 v6 or v7 detector: it needs {needs}, and nothing in a file is ever run.")


def _our_name(name: str) -> str:
    _, number, rest = name.split(".", 2)
    name = f"{LAYERS.get(int(number), number)}.{rest}".replace(".m.", ".blocks.")
    for theirs, ours in PARTS.items():
        name = re.sub(theirs, ours, name)
    return name


def _split_detect(state: dict[str, Tensor], class_count: int) -> dict[str, Tensor]:
    """One convolution for each level becomes three: box, objectness and classes."""
    weights = {}
    for level, stride in enumerate(STRIDES):
        for kind in ("weight", "bias"):
            by_anchor = state[f"{DETECT}m.{level}.{kind}"].unflatten(0, (-1, 5 + class_count))
            parts = by_anchor.split([4, 1, class_count], dim=1)
            for quantity, rows in zip(("box", "objectness", "classes"), parts, strict=True):
                weights[f"head.outputs.{quantity}_{stride}.{kind}"] = rows.flatten(0, 1)
    return weights

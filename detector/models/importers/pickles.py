"""Reading a pickled PyTorch model without its code: every class in it becomes a record with no behaviour."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from detector.models.importers.batch_norm import load_folded
from detector.models.layers import Bottleneck, Conv, CrossStage, PyramidPool
from detector.models.split_stages import AttentionBlock, AttentionStage, SplitStage

KNOWN_PACKAGES = ("ultralytics.", "models.", "torch.nn.")


class Mismatch(Exception):
    """The file's layers are not those of an architecture that we know."""


class Pickled:
    """An object's attributes. Those of a module include its layers and tensors."""

    origin = ""  # the dotted name of its class

    def __init__(self, *_: object) -> None: ...

    def __setstate__(self, state: object) -> None:
        if isinstance(state, dict):
            vars(self).update(
                state | state.get("_parameters", {}) | state.get("_buffers", {}) | state.get("_modules", {})
            )

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"its {self.kind} layer has no {name}")

    @property
    def kind(self) -> str:
        return self.origin.rpartition(".")[2] if self.origin.startswith(KNOWN_PACKAGES) else self.origin

    @property
    def layers(self) -> list["Pickled"]:
        return list(self._modules.values())

    def require(self, *kinds: str, **attributes: object) -> None:
        if self.kind not in kinds:
            raise Mismatch(f"it has a {self.kind} layer in place of a {kinds[0]}")
        for name, expected in attributes.items():
            if (found := getattr(self, name, False)) != expected:
                raise Mismatch(f"a {self.kind} layer has {name}={found} in place of {expected}")


def unpickle(path: Path, classes: Sequence[str]) -> Any:
    records: list[Any] = [(type("Record", (Pickled,), {"origin": name}), name) for name in classes]
    with torch.serialization.safe_globals(records):
        return torch.load(path, map_location="cpu", weights_only=True)


@torch.no_grad()
def copy_layer(theirs: Pickled, ours: nn.Module) -> None:
    """Fill one of our layers from its counterpart in a YOLOv5 or Ultralytics file, checking that they are alike."""
    parts: dict[str, str] = {}
    match ours:
        case Conv():
            copy_conv(theirs, ours)
        case nn.Sequential() | nn.ModuleList():
            theirs.require("Sequential", "ModuleList")
            if len(theirs.layers) != len(ours):
                raise Mismatch(f"a block has {len(theirs.layers)} layers in place of {len(ours)}")
            parts = {str(index): str(index) for index in range(len(ours))}
        case Bottleneck():
            theirs.require("Bottleneck", add=ours.residual)
            parts = {"cv1": "point", "cv2": "spatial"}
        case CrossStage():
            theirs.require("C3", "C3k")
            parts = {"cv1": "main", "cv2": "bypass", "m": "blocks", "cv3": "join"}
        case PyramidPool():
            theirs.require("SPPF", add=ours.residual)
            theirs.m.require("MaxPool2d", kernel_size=5)
            parts = {"cv1": "reduce", "cv2": "join"}
        case SplitStage() | AttentionStage():
            theirs.require(*(["C2f", "C3k2"] if isinstance(ours, SplitStage) else ["C2PSA"]))
            for half, rows in zip((ours.bypass, ours.main), _rows(theirs.cv1).chunk(2), strict=True):
                copy_conv(theirs.cv1, half, rows)
            parts = {"m": "blocks", "cv2": "join"}
        case AttentionBlock():
            theirs.require("PSABlock", add=True)
            theirs.attn.require("Attention", num_heads=ours.heads)
            query, key, *values = _rows(theirs.attn.qkv).view(ours.heads, -1).chunk(4, dim=1)
            for layer, rows in ((ours.query, query), (ours.key, key), (ours.value, torch.cat(values, 1))):
                copy_conv(theirs.attn.qkv, layer, rows.flatten())
            copy_conv(theirs.attn.pe, ours.position)
            copy_conv(theirs.attn.proj, ours.project)
            parts = {"ffn": "feed"}
    for their_name, our_name in parts.items():
        copy_layer(getattr(theirs, their_name), ours.get_submodule(our_name))


def copy_conv(theirs: Pickled, ours: Conv, rows: Tensor | slice = slice(None)) -> None:
    """`rows` picks some of their output channels."""
    theirs.require("Conv", "DWConv")
    theirs.act.require(type(ours.act).__name__)
    theirs.conv.require(
        "Conv2d", **{key: getattr(ours.conv, key) for key in ("stride", "padding", "dilation", "groups")}
    )
    weight = theirs.conv.weight[rows].float()
    if weight.shape != ours.conv.weight.shape:
        raise Mismatch(f"a convolution has the shape {list(weight.shape)} in place of {list(ours.conv.weight.shape)}")
    if not hasattr(theirs, "bn"):
        load_folded(ours, weight, theirs.conv.bias[rows].float())
        return
    theirs.bn.require("BatchNorm2d", "SyncBatchNorm")
    ours.conv.weight.copy_(weight)
    for name in ("weight", "bias", "running_mean", "running_var"):
        getattr(ours.bn, name).copy_(getattr(theirs.bn, name)[rows])
    ours.bn.get_buffer("running_var").add_(theirs.bn.eps - ours.bn.eps)


def _rows(layer: Pickled) -> Tensor:
    return torch.arange(len(layer.conv.weight))

"""Checkpoints: tensors and plain data, so that opening one runs nothing from it."""

import io
import math
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor

from detector.core.card import ModelCard, Positive, parse_card
from detector.core.checking import plain
from detector.core.errors import InputError, first_line
from detector.models.architecture import Architecture
from detector.models.importers.yolo_files import read_yolo_file
from detector.models.network import Network
from detector.models.thread_limit import torch_threads

OWN_KEY = "detector"
WEIGHTS_PREFIX = "network."  # as Lightning names them, so that best.ckpt and last.ckpt read alike

Ranges = dict[str, tuple[float, float]]
ScoreScaling = dict[str, tuple[Positive, float]]  # the slope and offset of each score quantity's logits


@dataclass(frozen=True)
class Description:
    """All that a checkpoint holds beside its card and tensors."""

    architecture: Architecture
    data: dict[str, Any] = field(default_factory=dict)  # the dataset keys that it was trained with
    ranges: Ranges | None = None  # int8 ranges, after quantisation-aware training
    lineage: str = ""  # the fingerprints of the images that it and its ancestors trained and validated on
    score_scaling: ScoreScaling = field(default_factory=dict)  # what calibration folded into the output layers


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    card: ModelCard
    description: Description
    weights: dict[str, Tensor]

    def __post_init__(self) -> None:
        for name, tensor in self.weights.items():
            if not math.isfinite(tensor.sum(dtype=torch.float32)):
                raise InputError(f"{self.path} is damaged, or its training diverged: {name} holds NaN or infinity.")

    def network(self) -> Network:
        with torch.random.fork_rng(devices=[]):  # its first weights are drawn at random, and then replaced
            network = Network(self.description.architecture, self.card)
        try:
            network.load_state_dict(self.weights)
        except RuntimeError as error:
            problem = str(error).splitlines()[-1].strip()[:200]
            raise InputError(f"The tensors in {self.path} do not fit its architecture. {problem}") from None
        return network.eval()


def own_entry(card: ModelCard, description: Description) -> dict[str, Any]:
    return {OWN_KEY: {"card": card.to_json(), **plain(description)}}


def write_checkpoint(path: Path, card: ModelCard, description: Description, network: Network) -> None:
    """`path` is a draft of `Outputs`."""
    weights = {WEIGHTS_PREFIX + name: tensor.cpu() for name, tensor in network.state_dict().items()}
    content = io.BytesIO()  # torch would turn a full disk into an error that does not say so
    torch.save({**own_entry(card, description), "state_dict": weights}, content)
    path.write_bytes(content.getbuffer())


def read_checkpoint(path: Path) -> Checkpoint:
    """One of ours, or another project's detector."""
    if not path.is_file():
        raise InputError(f"The model file {path} does not exist.")
    if path.suffix.lower() == ".onnx":
        from detector.models.importers.yolox import read_yolox  # onnx takes a while to import

        return _imported(path, read_yolox)
    unknown = f"{path} is not a model that detector can open"
    if not zipfile.is_zipfile(path):
        raise InputError(f"{unknown}. Give a .ckpt, a YOLO .pt, an .onnx or a .tflite file that is whole.")
    try:
        if classes := torch.serialization.get_unsafe_globals_in_checkpoint(path):
            return _imported(path, partial(read_yolo_file, classes=classes))
        content = torch.load(path, map_location="cpu", weights_only=True, mmap=False)
    except InputError:
        raise
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(f"{unknown}: {first_line(error)}") from None

    if not isinstance(content, dict) or not isinstance(content.get(OWN_KEY), dict):
        raise InputError(f"{unknown}: it holds bare tensors or another program's checkpoint, with no model card.")
    card = parse_card(content[OWN_KEY].get("card", ""), path)
    try:
        description = msgspec.convert(_migrated(content[OWN_KEY]), Description)
        weights = {name.removeprefix(WEIGHTS_PREFIX): tensor for name, tensor in content["state_dict"].items()}
        return Checkpoint(path, card, description, weights)
    except (msgspec.ValidationError, KeyError, AttributeError, TypeError) as error:
        raise InputError(f"{path} is a damaged checkpoint: {error}") from None


def _imported(path: Path, read: Callable[[Path], tuple[ModelCard, Network]]) -> Checkpoint:
    with torch.random.fork_rng(devices=[]), torch_threads(1):  # many small operators, which crawl on busy cores
        card, network = read(path)
    return Checkpoint(path, card, Description(network.architecture), network.state_dict())


def _migrated(entry: dict[str, Any]) -> dict[str, Any]:
    """Version 1 named the neck and the head, and kept every option under the backbone."""
    given, neck, head = (entry["architecture"][role] for role in ("backbone", "neck", "head"))
    if not isinstance(neck, str):
        return entry
    backbone = {"csp": ("width", "depth"), "timm": ("name", "last_stride")}[given["family"]]
    sized_by = {"pan": ("width", "depth", "activation"), "fusion": ("width", "activation"), "none": ()}[neck]
    silu = {"activation": "silu"} if given["family"] == "csp" else {}  # whatever the key said
    parts = {
        "backbone": {"name": given["family"], "options": {key: given[key] for key in backbone} | silu},
        "neck": {"name": neck, "options": {key: given[key] for key in sized_by}},
        "head": {"name": head, "options": {"tower": False} if head == "gridbox" else {}},
    }
    return entry | {"architecture": parts}

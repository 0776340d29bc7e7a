"""Starting a network from another's weights, keeping all that still fits."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from detector.coding import build_coder
from detector.core.card import ModelCard
from detector.datasets.classes import match_names
from detector.models.checkpoint import Checkpoint
from detector.models.network import Network

PARTS = ("backbone", "neck", "head")


@dataclass(frozen=True)
class Transfer:
    whole_parts: set[str]  # those with every tensor loaded
    report: str


def transfer_weights(source: Checkpoint, network: Network, card: ModelCard) -> Transfer:
    """Load the tensors that fit by name and shape, and the head's per-class rows by class name."""
    old_ids = match_names(card.class_names, source.card.class_names)
    state = network.state_dict()
    kept = {
        name: tensor for name, tensor in source.weights.items() if name in state and tensor.shape == state[name].shape
    }
    same_head = source.description.architecture.head == network.architecture.head
    by_class = _class_rows(source, network, old_ids) if same_head else {}
    for name, tensor in by_class.items():
        kept.pop(name, None)
        state[name] = tensor
    network.load_state_dict(state | kept)

    counts, whole_parts = [], set()
    for part in PARTS:
        names = {name for name in state if name.startswith(part)} - set(by_class)
        if names:
            counts.append(f"{part} {len(names & set(kept))} of {len(names)}")
            whole_parts |= {part} if names <= set(kept) else set()
    known = [name for name, old in zip(card.class_names, old_ids, strict=True) if old is not None and by_class]
    new = [name for name in card.class_names if name not in known]
    classes = f"Classes kept: {_listed(known)}. New: {_listed(new)}."
    return Transfer(whole_parts, f"Tensors loaded from {source.path}: {', '.join(counts)}. {classes}")


def _class_rows(source: Checkpoint, network: Network, old_ids: list[int | None]) -> dict[str, Tensor]:
    """The head's per-class tensors, with each class that the source knew given its old rows."""
    old_coder, state, tensors = build_coder(source.card), network.state_dict(), {}
    for map_name, (_, quantity) in network.coder.maps.items():
        classes = network.coder.channel_classes(quantity)
        weight, bias = (f"head.outputs.{map_name}.{kind}" for kind in ("weight", "bias"))
        if classes is None or map_name not in old_coder.maps:
            continue
        if source.weights[weight].shape[1:] != state[weight].shape[1:]:
            continue
        old_classes = old_coder.channel_classes(old_coder.maps[map_name][1])
        for name in (weight, bias):
            tensors[name] = state[name].clone()
            for class_id, old_id in enumerate(old_ids):
                rows, old_rows = np.flatnonzero(classes == class_id), np.flatnonzero(old_classes == old_id)
                if len(rows) == len(old_rows):
                    tensors[name][torch.from_numpy(rows)] = source.weights[name][torch.from_numpy(old_rows)]
    return tensors


def _listed(names: list[str], most: int = 8) -> str:
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most} more" if len(names) > most else "")

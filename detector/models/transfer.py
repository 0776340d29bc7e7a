"""Starting a network from another's weights, keeping all that still fits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from detector.core.card import ModelCard
from detector.datasets.classes import match_names
from detector.models.checkpoint import Checkpoint, Description
from detector.models.heads.head import Head
from detector.models.network import Network


@dataclass(frozen=True)
class Transfer:
    whole_parts: set[str]  # as `Network.roles` names them: those with every parameter loaded
    report: str


def transfer_weights(source: Checkpoint, network: Network, card: ModelCard) -> Transfer:
    """Load the tensors that fit by name and shape, and the head's per-class rows by class name."""
    old, old_ids = source.network(), match_names(card.class_names, source.card.class_names)
    same_head = type(old.head) is type(network.head)
    by_class = _class_rows(old.head, network.head, old_ids) if same_head else {}
    loaded, counts = set[Tensor](), []
    for name, part in network.named_children():
        own, offered = part.state_dict(keep_vars=True), old.get_submodule(name).state_dict()
        if part is network.head:
            own = {key: tensor for key, tensor in own.items() if key not in by_class}
            offered = offered if same_head else {}
        fitting = {key: offered[key] for key in own if key in offered and offered[key].shape == own[key].shape}
        part.load_state_dict(fitting, strict=False)
        loaded |= {own[key] for key in fitting}
        counts += [f"{name} {len(fitting)} of {len(own)}"] if own else []
    network.head.load_state_dict(by_class, strict=False)

    roles = network.roles()
    whole_parts = {role.part for role in roles.values()} - {roles[each].part for each in roles.keys() - loaded}
    known = [name for name, old_id in zip(card.class_names, old_ids, strict=True) if old_id is not None and by_class]
    new = [name for name in card.class_names if name not in known]
    classes = f"Classes kept: {listed(known)}. New: {listed(new)}."
    return Transfer(set(whole_parts), f"Tensors loaded from {source.path}: {', '.join(counts)}. {classes}")


def _class_rows(old: Head, new: Head, old_ids: list[int | None]) -> dict[str, Tensor]:
    """The new head's per-class tensors, with each class that the old one knew given its old rows."""
    old_state, old_classes, state, tensors = old.state_dict(), old.class_rows(), new.state_dict(), {}
    for name, classes in new.class_rows().items():
        if name not in old_classes or old_state[name].shape[1:] != state[name].shape[1:]:
            continue
        tensors[name] = state[name].clone()
        for class_id, old_id in enumerate(old_ids):
            rows, old_rows = torch.from_numpy(classes == class_id), torch.from_numpy(old_classes[name] == old_id)
            if rows.sum() == old_rows.sum():
                tensors[name][rows] = old_state[name][old_rows]
    return tensors


def listed(names: Sequence[str], most: int = 8) -> str:
    return (", ".join(names[:most]) or "none") + (f" and {len(names) - most} more" if len(names) > most else "")


def single_head(source: Checkpoint, index: int) -> Checkpoint:
    """The model that one of the source's heads makes by itself."""
    architecture, card = source.description.architecture, source.card
    prefix, class_ids = architecture.head_prefixes[index], architecture.classes_by_head(len(card.class_names))[index]

    starts = tuple(f"{prefix}{part}." for part in ("backbone", "neck", "head"))
    shared = {name: each for name, each in source.weights.items() if name.startswith("backbone.")}
    own = {name.removeprefix(prefix): each for name, each in source.weights.items() if name.startswith(starts)}
    description = replace(
        source.description,
        architecture=replace(architecture, head_classes=(), shared_strides=()),
        score_scaling=source.description.score_scaling if prefix == architecture.head_prefixes[-1] else {},
    )
    card = replace(card, class_names=tuple(card.class_names[each] for each in class_ids))
    return Checkpoint(source.path, card, description, shared | own)


def nearest_head(source: Checkpoint, class_names: Sequence[str]) -> Checkpoint:
    """With the head that knows most of these classes, or the first of those that know as many."""
    known = set(match_names(class_names, source.card.class_names))
    heads = source.description.architecture.classes_by_head(len(source.card.class_names))
    return single_head(source, max(range(len(heads)), key=lambda index: len(known.intersection(heads[index]))))


def with_branch(source: Checkpoint, network: Network, card: ModelCard, shared_stride: int) -> tuple[Network, ModelCard]:
    """The source, with this network as a branch. Down to that stride, the source's backbone serves both.

    The source's classes keep their ids, and those that it lacks follow them.
    """
    old = source.description.architecture
    names = tuple(dict.fromkeys([*source.card.class_names, *card.class_names]))
    heads = (*old.classes_by_head(len(source.card.class_names)), tuple(map(names.index, card.class_names)))
    architecture = replace(old, head_classes=heads, shared_strides=(*old.shared_strides, shared_stride))
    stages = network.backbone.later_stages(shared_stride)
    copied = {name.rpartition(".")[0] for name in stages.state_dict(prefix="backbone.")} if stages else set()
    starts = ("neck.", "head.", *(f"{layer}." for layer in copied))
    prefix = architecture.head_prefixes[-1]
    branch = {prefix + name: each for name, each in network.state_dict().items() if name.startswith(starts)}
    kept = {name: threshold for name, threshold in source.card.thresholds.items() if name not in card.class_names}
    renamed = source.card.renamed_classes | card.renamed_classes
    card = replace(card, class_names=names, thresholds=kept | card.thresholds, renamed_classes=renamed)
    weights = source.weights | branch
    return Checkpoint(source.path, card, Description(architecture), weights).network(), card

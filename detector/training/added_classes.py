"""keep_classes=true: the run trains a branch for the dataset's classes, and leaves the rest of the model as it is."""

from dataclasses import replace

import numpy as np

from detector.core.card import ModelCard
from detector.core.console import say
from detector.core.errors import InputError
from detector.datasets.classes import match_names, select_classes
from detector.datasets.dataset import Dataset
from detector.evaluation.matching import object_classes
from detector.models.checkpoint import Checkpoint
from detector.models.network import Network
from detector.models.transfer import with_branch

SHARED_STRIDE = 8  # at 16, a branch cannot learn fine detail, such as what tells two playing cards apart
WHOLE_BACKBONE = 32


def for_branch(dataset: Dataset, parent: Checkpoint, resumes: bool) -> Dataset:
    """In the parent's spelling, and without those of its classes that the dataset names but has no objects of."""
    heads = parent.description.architecture.classes_by_head(len(parent.card.class_names))
    kept = parent.card.class_names[: 1 + max(map(max, heads[:-1] if resumes else heads))]
    old_ids = match_names(dataset.class_names, kept)
    names = tuple(name if old is None else kept[old] for name, old in zip(dataset.class_names, old_ids, strict=True))
    labelled = {names[each] for each in np.unique(object_classes(dataset.splits["train"]))}
    unlabelled = [name for name in names if name in kept and name not in labelled] if labelled else []
    return select_classes(replace(dataset, class_names=names), None, unlabelled, {})


def add_branch(source: Checkpoint, network: Network, card: ModelCard, freeze: int | None) -> tuple[Network, ModelCard]:
    """`network` is the source's first head, set up for the dataset's classes."""
    strides = [each for each in (4, 8, 16) if network.backbone.later_stages(each)] + [WHOLE_BACKBONE]
    stride = min(each for each in strides if each >= SHARED_STRIDE) if freeze is None else freeze
    if stride not in strides:
        raise InputError(
            "With keep_classes=true, freeze= is the stride down to which the old and the new classes share the "
            f"backbone. This backbone takes {' or '.join(map(str, strides))}, and not {stride}."
        )
    old = source.card.class_names
    again = [name for name in card.class_names if name in old]
    say(
        f"Keeping {len(old) - len(again)} classes of {source.path.name} as they are, and adding a branch for "
        f"{len(card.class_names)}." + (f" It learns these anew from your labels: {', '.join(again)}." if again else "")
    )
    return with_branch(source, network, card, stride)


def freeze_all_but_branch(network: Network) -> None:
    network.requires_grad_(False).eval()
    network.newest_branch.requires_grad_(True).train()

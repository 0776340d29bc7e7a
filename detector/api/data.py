"""The dataset keys, and datasets as each command needs them."""

import hashlib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from detector.core.card import HeldOut, ModelCard
from detector.core.checking import plain
from detector.core.console import say
from detector.datasets.classes import match_classes
from detector.datasets.dataset import Dataset
from detector.datasets.generated import BUILTIN, builtin_dataset
from detector.datasets.options import LabelKeys
from detector.datasets.reading import DatasetOptions, read_dataset
from detector.datasets.splits import with_validation


@dataclass(frozen=True)
class DataKeys(LabelKeys):
    data: Path
    data_format: str | None = None
    classes: tuple[str, ...] | None = None
    drop_classes: tuple[str, ...] = ()
    rename_classes: dict[str, str] = field(default_factory=dict)

    @property
    def is_builtin(self) -> bool:
        return str(self.data) == BUILTIN and not self.data.exists()

    @property
    def path(self) -> Path:
        return builtin_dataset() if self.is_builtin else self.data

    @property
    def options(self) -> DatasetOptions:
        return DatasetOptions(
            format=self.data_format,
            keep=self.classes,
            drop=self.drop_classes,
            rename=self.rename_classes,
            **self.label_keys(),
        )

    def portable(self) -> dict[str, Any]:
        """As keys that mean the same from any working folder."""
        return plain(self if self.is_builtin else replace(self, data=self.data.absolute()))


def saved_keys(saved: dict[str, Any]) -> dict[str, Any]:
    """The keys that a run or a checkpoint saved. One that is older than the label keys goes on with its labels."""
    return vars(LabelKeys(doubtful_labels="accept")) | saved if saved else saved


def for_training(keys: DataKeys, seed: int) -> tuple[Dataset, HeldOut | None]:
    dataset = read_dataset(keys.path, keys.options)
    held_out = None if "val" in dataset.splits else HeldOut(_fingerprint(dataset), seed)
    return _announced(with_validation(dataset, seed)), held_out


def for_model(keys: DataKeys, card: ModelCard) -> Dataset:
    """In the model's classes and, if the model drew its own validation split from these images, with that split."""
    dataset = read_dataset(keys.path, keys.options)
    if card.held_out and "val" not in dataset.splits and card.held_out.fingerprint == _fingerprint(dataset):
        dataset = with_validation(dataset, card.held_out.seed)
    names = [name if name in card.class_names else card.renamed_classes.get(name, name) for name in dataset.class_names]
    return _announced(match_classes(replace(dataset, class_names=tuple(names)), card.class_names))


def _fingerprint(dataset: Dataset) -> str:
    names = sorted(sample.path.name for sample in dataset.splits.get("train", ()))
    return hashlib.sha256("\n".join(names).encode(errors="replace")).hexdigest()[:16]


def _announced(dataset: Dataset) -> Dataset:
    splits = ", ".join(f"{len(samples)} {name}" for name, samples in dataset.splits.items())
    say(
        "\n  ".join(
            [
                f"{dataset.root} ({dataset.format}): {splits} images, {len(dataset.class_names)} classes",
                *dataset.notes,
            ]
        )
    )
    return dataset

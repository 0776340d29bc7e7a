"""The dataset keys, and datasets as each command needs them."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detector.core.card import ModelCard
from detector.core.checking import checked, plain
from detector.core.console import say
from detector.core.errors import InputError
from detector.datasets.classes import match_classes
from detector.datasets.dataset import Dataset
from detector.datasets.generated import BUILTIN, builtin_dataset
from detector.datasets.options import LabelKeys
from detector.datasets.reading import DatasetOptions, read_dataset
from detector.datasets.splits import split_meant
from detector.datasets.validation import version_1
from detector.datasets.validation.lineage import Lineage
from detector.datasets.validation.separation import TrainingData, separate_for_scoring, separate_for_training
from detector.runtime.exported import EXPORTED_SUFFIXES

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint, Description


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


def for_training(keys: DataKeys, seed: int, parent: "Checkpoint | None" = None) -> TrainingData:
    """With a validation split that is new to the run and to `parent`, the checkpoint that it resumes or starts from."""
    dataset = read_dataset(keys.path, keys.options)
    lineage = _lineage(parent.path, parent.card, parent.description, keys, dataset) if parent else Lineage()
    data = separate_for_training(dataset, lineage if len(lineage.records) else Lineage(seed))
    _announced(data.dataset)
    return data


def for_model(keys: DataKeys, card: ModelCard, model: Path, split: str = "val") -> Dataset:
    """In the model's classes, and with nothing that the model trained on in the split that will be scored."""
    dataset = _in_classes_of(card, read_dataset(keys.path, keys.options))
    scored = "val" if dataset.splits.keys() == {"train"} else split_meant(dataset, split)
    is_scored = scored != "train" and (scored in dataset.splits or scored == "val")
    if is_scored and (card.seen or card.held_out):
        description = None
        if model.suffix.lower() not in EXPORTED_SUFFIXES:
            from detector.models.checkpoint import read_checkpoint

            description = read_checkpoint(model).description
        record = card.seen if card.seen and not description else _lineage(model, card, description, keys, dataset)
        dataset = separate_for_scoring(dataset, record, scored)
    return _announced(dataset)


def _in_classes_of(card: ModelCard, dataset: Dataset) -> Dataset:
    names = [name if name in card.class_names else card.renamed_classes.get(name, name) for name in dataset.class_names]
    return match_classes(replace(dataset, class_names=tuple(names)), card.class_names)


def _lineage(
    model: Path, card: ModelCard, description: "Description | None", keys: DataKeys, dataset: Dataset
) -> Lineage:
    if description and description.lineage:
        return Lineage.from_text(description.lineage, model)

    def candidates() -> Iterator[Dataset]:
        """The datasets that a model of version 1 may have trained on, read as it read them."""
        saved = saved_keys(description.data) if description else {}
        given = replace(keys, classes=None, drop_classes=()).portable()
        moved = (saved or given) | {"data": given["data"]}
        for values in filter(None, [moved if card.held_out else None, saved]):
            with suppress(InputError):  # A dataset that has gone is no candidate.
                old = checked(values, DataKeys)
                found = read_dataset(old.path, old.options)
                yield found if saved else _in_classes_of(card, found)

    return version_1.recall(model, card, dataset, candidates())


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

"""The dataset keys, and datasets as each command needs them."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detector.core.card import ModelCard, SeenImages
from detector.core.checking import checked, plain
from detector.core.console import say
from detector.core.errors import InputError
from detector.core.nested import Config
from detector.datasets.classes import match_classes
from detector.datasets.combining import each_part, read_all
from detector.datasets.dataset import Dataset
from detector.datasets.generated import BUILTIN, builtin_dataset
from detector.datasets.options import DatasetOptions, LabelKeys
from detector.datasets.splits import split_meant
from detector.datasets.validation import version_1
from detector.datasets.validation.lineage import Lineage
from detector.datasets.validation.separation import TrainingData, recalled, separate_for_scoring, separate_for_training
from detector.runtime.exported import EXPORTED_SUFFIXES

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint, Description


@dataclass(frozen=True)
class DataKeys(LabelKeys):
    data: str | tuple[str, ...]
    data_format: str | None = None
    classes: tuple[str, ...] | None = None
    drop_classes: tuple[str, ...] = ()
    rename_classes: dict[str, str] = field(default_factory=dict)

    @property
    def paths(self) -> list[Path]:
        return [builtin_dataset() if _is_builtin(path) else path for path in self._given]

    @property
    def as_typed(self) -> str:
        return _typed(self.data)

    @property
    def all_as_typed(self) -> dict[str, str]:
        """The keys that are not at their defaults."""
        defaults = vars(DataKeys(""))
        return {"data": ""} | {key: _typed(value) for key, value in vars(self).items() if value != defaults[key]}

    @property
    def options(self) -> DatasetOptions:
        return DatasetOptions(
            format=self.data_format,
            keep=self.classes,
            drop=self.drop_classes,
            rename=self.rename_classes,
            **self.label_keys(),
        )

    def read(self) -> Dataset:
        return read_all(self.paths, self.options)

    def portable(self) -> dict[str, Any]:
        """As keys that mean the same from any working folder."""
        paths = [str(path if _is_builtin(path) else path.absolute()) for path in self._given]
        return plain(self) | {"data": paths if len(paths) > 1 else paths[0]}

    @property
    def _given(self) -> list[Path]:
        if not self.data:
            raise InputError("data= is empty. Give a dataset, or several as 'data=[a,b]'.")
        return checked(plain(self.data if isinstance(self.data, tuple) else [self.data]), list[Path], "data")


def _typed(value: object) -> str:
    def listed(items: Iterable[object]) -> str:
        return ",".join(f'"{each}"' if "," in str(each) else str(each) for each in items)

    if isinstance(value, dict):
        return "{" + listed(f"{old}:{new}" for old, new in value.items()) + "}"
    return f"[{listed(value)}]" if isinstance(value, tuple) else str(value)


def _is_builtin(path: Path) -> bool:
    return str(path) == BUILTIN and not path.exists()


def saved_keys(saved: dict[str, Any]) -> dict[str, Any]:
    """The keys that a run or a checkpoint saved. One that is older than the label keys goes on with its labels."""
    return vars(LabelKeys(doubtful_labels="accept")) | saved if saved else saved


def with_saved_data(config: Config, checkpoint: "Checkpoint") -> Config:
    """Without data=, the dataset keys that the checkpoint was trained with, under any that the user gave."""
    if config["data"] is not None:
        return config
    if not (saved := saved_keys(checkpoint.description.data)):
        raise InputError(f"{checkpoint.path} does not name its training data. Give data=.")
    if gone := [path for path in checked(saved, DataKeys).paths if not path.exists()]:
        raise InputError(f"{gone[0]}, which {checkpoint.path} was trained on, is not here. Give data=.")
    defaults = plain(DataKeys(""))
    return config | {key: value for key, value in saved.items() if config.get(key) in (None, defaults.get(key))}


def for_training(
    keys: DataKeys, seed: int, parent: "Checkpoint | None" = None, teacher: tuple[Path, ModelCard] | None = None
) -> TrainingData:
    """With a validation split that is new to the run, to its teacher, and to the checkpoint that it goes on from."""
    dataset = keys.read()
    lineages = [_lineage(parent.path, parent.card, parent.description, keys, dataset)] if parent else []
    if teacher:
        record = _record(*teacher, keys, dataset)
        lineages += [record] if isinstance(record, Lineage) else [recalled(record, each) for each in dataset.parts()]
    data = separate_for_training(dataset, Lineage.merged(lineages, seed))
    _announced(data.dataset)
    return data


def for_model(keys: DataKeys, card: ModelCard, model: Path, split: str = "val") -> Dataset:
    """In the model's classes, and with nothing that the model trained on in the split that will be scored."""
    dataset = _in_classes_of(card, keys.read())
    record = cache(partial(_record, model, card, keys, dataset))

    def kept_apart(part: Dataset) -> Dataset:
        scored = "val" if part.splits.keys() == {"train"} else split_meant(part, split)
        is_scored = scored != "train" and (scored in part.splits or part.splits.keys() == {"train"})
        return separate_for_scoring(part, record(), scored) if is_scored and (card.seen or card.held_out) else part

    return _announced(each_part(dataset, kept_apart, split))


def _in_classes_of(card: ModelCard, dataset: Dataset) -> Dataset:
    names = [name if name in card.class_names else card.renamed_classes.get(name, name) for name in dataset.class_names]
    return match_classes(replace(dataset, class_names=tuple(names)), card.class_names)


def _record(model: Path, card: ModelCard, keys: DataKeys, dataset: Dataset) -> Lineage | SeenImages:
    """What a model remembers of its images. An export has only a summary."""
    description = None
    if model.suffix.lower() not in EXPORTED_SUFFIXES:
        from detector.models.checkpoint import read_checkpoint

        description = read_checkpoint(model).description
    return card.seen if card.seen and not description else _lineage(model, card, description, keys, dataset)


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
                found = checked(values, DataKeys).read()
                found = found if saved else _in_classes_of(card, found)
                yield from [found, *found.parts()]

    return version_1.recall(model, card, dataset, candidates())


def _announced(dataset: Dataset) -> Dataset:
    headline = f"{dataset.root} ({dataset.format}): {dataset.image_counts} images, {len(dataset.class_names)} classes"
    say("\n  ".join([headline, *dataset.notes]))
    return dataset

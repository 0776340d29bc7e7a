"""The names and ids under which a model's classes are written."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from detector.core.card import ModelCard
from detector.core.errors import InputError
from detector.datasets.classes import match_names
from detector.datasets.dataset import Dataset

LEFT_OUT = -1


@dataclass(frozen=True)
class Numbering:
    names: Sequence[str]
    of_model: np.ndarray  # for each class of the model, its index in `names`, or LEFT_OUT
    stated_ids: Mapping[str, Mapping[str, int]]  # by format and name: the ids in a dataset's own files

    @classmethod
    def of(cls, card: ModelCard, dataset: Dataset | None = None) -> Self:
        """The dataset's classes, matched to the model's by name. Without a dataset, the model's own."""
        if dataset is None:
            return cls(card.class_names, np.arange(len(card.class_names)), {})
        names = dataset.class_names
        indices = match_names(card.class_names, names)
        for model_id, name in enumerate(card.class_names):
            before = [index for index, old in enumerate(names) if card.renamed_classes.get(old) == name]
            if indices[model_id] is None and len(before) == 1:  # a merged class cannot be taken apart again
                indices[model_id] = before[0]
        if all(index is None for index in indices):
            raise InputError(
                f"None of the model's classes, such as {card.class_names[0]}, is one of those of {dataset.root}, "
                f"such as {names[0]}. Give the model the dataset's names with class_names=."
            )
        of_model = np.array([LEFT_OUT if index is None else index for index in indices])
        return cls(names, of_model, {dataset.format: dataset.stated_ids})

    @property
    def new_to_model(self) -> list[str]:
        return [name for index, name in enumerate(self.names) if index not in self.of_model]

    def ids(self, label_format: str, first: int) -> list[int]:
        """For each name, the id that the dataset's files give it in this format, or else the next free one."""
        stated = self.stated_ids.get(label_format, {})
        free = itertools.count(max(stated.values(), default=first - 1) + 1)
        return [stated[name] if name in stated else next(free) for name in self.names]

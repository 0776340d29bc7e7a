"""The keys of `predict` that ask for pre-labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten
from typing import Any

from detector.core.card import ModelCard
from detector.core.checking import checked
from detector.core.console import say
from detector.core.errors import InputError
from detector.core.keys import LabelFormat
from detector.runtime.prelabels import LabelRequest, Numbering


@dataclass(frozen=True)
class _Keys:
    model: Path
    draw: bool
    labels: tuple[LabelFormat, ...]


def label_request(config: Mapping[str, Any], card: ModelCard) -> LabelRequest:
    own = checked(config, _Keys)
    for key, needed in (("data_format", "data"), ("data", "labels")):
        if config[key] is not None and not config[needed]:
            raise InputError(f"{key}= has no effect without {needed}=. Set that, or leave out {key}=.")
    numbering = Numbering.of(card) if config["data"] is None else _numbering_of(config, card)
    return LabelRequest(own.labels, numbering, own.model.absolute().name, own.draw)


def _numbering_of(config: Mapping[str, Any], card: ModelCard) -> Numbering:
    from detector.api.data import DataKeys  # here, since the readers would slow the start of every prediction
    from detector.datasets.combining import survey_all

    keys = checked({key: config[key] for key in ("data", "data_format")}, DataKeys)
    dataset, findings = survey_all(keys.paths, keys.options)
    if not dataset.class_names:  # Only the classes are needed, so a bad box is no reason to stop.
        findings.raise_errors()
    numbering = Numbering.of(card, dataset)
    if left_out := [name for name, index in zip(card.class_names, numbering.of_model, strict=True) if index < 0]:
        say(f"Classes that the dataset lacks, left out of the labels: {_listed(left_out)}")
    if unknown := numbering.new_to_model:
        say(f"Classes that the model lacks, whose boxes you will have to add: {_listed(unknown)}")
    return numbering


def _listed(names: list[str]) -> str:
    return shorten(", ".join(names), 200, placeholder=" ...")

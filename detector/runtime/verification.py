"""Checking at load that a model's card describes its network, since a wrong card would give wrong boxes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from detector.core.card import ModelCard
from detector.core.errors import InputError, first_line
from detector.core.placement import GREY
from detector.runtime.backends.base import Backend
from detector.runtime.options import DEFAULT_CONFIDENCE
from detector.runtime.postprocessing.readers import build_reader
from detector.runtime.predictor import Predictor, require_numbers


def verified_predictor(path: Path, backend: Backend, card: ModelCard, class_names: Sequence[str] | None) -> Predictor:
    """Runs the network once, on a grey canvas. `class_names` replace the card's."""
    try:
        if strangers := [name for name in card.thresholds if name not in card.class_names]:
            raise ValueError(f"it has thresholds for {strangers}, which are not among its classes")
        outputs = backend.run(np.full((1, *card.image_size, 3), GREY[0], np.uint8))
        first = {name: output.holding(output.stored[0]) for name, output in outputs.items()}
        reader = build_reader(card, backend.channels_last)
        reader.check(first)
        reader.read(first, DEFAULT_CONFIDENCE)
    except Exception as error:  # a coder may be anyone's, and the runtimes' errors share no narrower base
        raise InputError(f"{path} does not match its model card: {first_line(error).rstrip('.')}.") from None
    for output in outputs.values():
        require_numbers(output, str(path))
    return Predictor(backend, _with_class_names(card, class_names, path), str(path))


def _with_class_names(card: ModelCard, names: Sequence[str] | None, path: Path) -> ModelCard:
    if names is None:
        return card
    if len(names) != len(card.class_names):
        raise InputError(f"{path} has {len(card.class_names)} classes, but class_names lists {len(names)}.")
    if len(set(names)) < len(names):
        raise InputError("class_names lists a name twice. Give each class a name of its own.")
    renamed = dict(zip(card.class_names, names, strict=True))
    thresholds = {renamed[name]: value for name, value in card.thresholds.items()}
    return replace(card, class_names=tuple(names), thresholds=thresholds)

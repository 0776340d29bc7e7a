"""Export's `thresholds=`: the default confidence of each class, as given or as fitted to labelled images."""

from collections.abc import Sequence
from dataclasses import replace

from detector.core.card import ModelCard
from detector.core.console import say, track
from detector.core.errors import InputError, require_choice
from detector.datasets.dataset import Sample
from detector.evaluation.matching import judge, object_classes
from detector.evaluation.metrics import EVALUATION_CONFIDENCE
from detector.evaluation.thresholds import ENOUGH_LABELS, sweep_classes, trusted_thresholds
from detector.exporters.settings import Thresholds
from detector.models.checkpoint import Checkpoint
from detector.quantization.inference import checkpoint_predictor


def with_thresholds(
    card: ModelCard, given: Thresholds | None, checkpoint: Checkpoint, held_out: Sequence[Sample]
) -> ModelCard:
    """The card of an export. A class that gets no threshold here keeps the checkpoint's."""
    if given == "auto":
        given = _fitted(card, checkpoint, held_out)
    elif isinstance(given, int | float):
        given = dict.fromkeys(card.class_names, given)
    for name in given or ():
        require_choice("class in thresholds=", name, card.class_names)
    return replace(card, thresholds=card.thresholds | (given or {}))


def _fitted(card: ModelCard, checkpoint: Checkpoint, samples: Sequence[Sample]) -> dict[str, float]:
    remedy = "Give a dataset with more as data=, or the values: 'thresholds={person:0.4}'."
    if (labels := len(object_classes(samples)) if samples else 0) < ENOUGH_LABELS:
        raise InputError(
            f"thresholds=auto needs {ENOUGH_LABELS} labelled objects in images that the model has not trained on, "
            f"and there are {labels}. {remedy}"
        )
    predictor = checkpoint_predictor(checkpoint, replace(card, target="raw"))
    found = predictor.predict_all([sample.path for sample in samples], confidence=EVALUATION_CONFIDENCE)
    verdicts = judge(samples, list(track(found, "Fitting thresholds", len(samples))))
    sweeps = sweep_classes(samples, verdicts, card.class_names)
    if not (thresholds := trusted_thresholds(sweeps)):
        raise InputError(f"thresholds=auto has nothing to go by: the model finds none of {labels} objects. {remedy}")
    listed = ", ".join(f"{name} {threshold:.2f}" for name, threshold in thresholds.items())
    say(f"Thresholds with the best F1 on {len(samples)} validation images: {listed}.")
    if few := [name for name in thresholds if sweeps[name].labels < ENOUGH_LABELS]:
        say(f"With under {ENOUGH_LABELS} labels, these take the best threshold for all classes: {', '.join(few)}.")
    return thresholds

"""What becomes of best.ckpt when the last epoch is over: its scores are calibrated, and it is measured."""

from collections.abc import Sequence

import torch

from detector.core.console import say
from detector.datasets.dataset import Sample
from detector.evaluation.assessment import Assessment, assess
from detector.evaluation.metrics import EVALUATION_CONFIDENCE
from detector.models.checkpoint import Checkpoint, read_checkpoint
from detector.models.score_scaling import with_scaling
from detector.quantization.inference import network_backend
from detector.runtime.options import PredictOptions
from detector.runtime.predictor import Predictor
from detector.training.data.datamodule import DetectorDataModule
from detector.training.folder import RunFolder
from detector.training.history import Validation
from detector.training.score_calibration import fit_scaling, is_better


def finish_best(
    folder: RunFolder, data: DetectorDataModule, validation: Validation | None, device: torch.device, calibrates: bool
) -> Assessment:
    """Returns the figures of the file as it is left. `validation` is its epoch's, unless that came before a resume."""
    best = read_checkpoint(folder.best)
    before = _assessed(validation or _validate(best, data.validation.samples, data, device), best)
    if not calibrates or best.description.score_scaling:  # a finished run that was resumed may have it already
        return before

    if not (scaling := fit_scaling(best, before.samples, before.verdicts)):
        say("Scores were not calibrated: the model finds too few validation objects.")
        return before
    calibrated = with_scaling(best, scaling)
    after = _assessed(_validate(calibrated, before.samples, data, device), calibrated)
    change = f"calibration error {_error(before)} to {_error(after)}, mAP50-95 {before.map:.3f} to {after.map:.3f}"
    if not is_better(after, before):
        say(f"Scores were left as they are, since calibrating them was no gain: {change}.")
        return before
    folder.write_best(calibrated.card, calibrated.description, calibrated.network())
    say(f"Calibrated the scores: {change}.")
    return after


def _validate(
    checkpoint: Checkpoint, samples: Sequence[Sample], data: DetectorDataModule, device: torch.device
) -> Validation:
    card, network = checkpoint.card, checkpoint.network().to(device)
    predictor = Predictor(network_backend(network, card.image_size, checkpoint.description.ranges), card)
    sources = {image.sample.path: image.source for image in data.validation_images()}
    plan = predictor.plan(PredictOptions(confidence=EVALUATION_CONFIDENCE))
    found = predictor.stream([sources[each.path] for each in samples], plan)
    return Validation.of(samples, list(found), card.class_names)


def _assessed(validation: Validation, checkpoint: Checkpoint) -> Assessment:
    return assess(validation.metrics, validation.samples, validation.found, checkpoint.card.class_names)


def _error(assessment: Assessment) -> str:
    return "unknown" if assessment.calibration_error is None else f"{assessment.calibration_error:.3f}"

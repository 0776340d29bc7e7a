"""Fitting scores so that, of the boxes scored near s, about s are right.

A logistic regression on the validation boxes says what each score should become. A score may be a product of several
maps' sigmoids, so each map's logits then get the slope and offset with which the coder's scores come closest to that.
All classes share them: fitted by class, they follow the few validation scenes, and do worse on new ones.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import expit, logit

from detector.coding.arrays import NUMPY
from detector.coding.coder import SCORE_LOGITS, Coder
from detector.datasets.dataset import Sample
from detector.evaluation.assessment import Assessment
from detector.evaluation.matching import Verdicts, object_classes, of_labelled_classes
from detector.models.arrays import as_input
from detector.models.checkpoint import Checkpoint, ScoreScaling
from detector.models.score_scaling import scalable_quantities
from detector.quantization.calibration import canvases, evenly

FEWEST_RIGHT = 20  # boxes; with fewer, the scores are left as they are
BOXES_PER_OBJECT = 3  # the best boxes are fitted. The rest are so many that they would decide the fit
SLOPES = (0.5, 4.0)  # a steeper one would magnify int8's rounding
HIGHEST_LOGIT = SCORE_LOGITS[1] - 0.5  # an int8 file cannot rank boxes beyond its range
PRIOR = np.array([2.0, 0.25])  # the cost of a change in the slope's logarithm and in the offset, squared
IMAGES, SLOTS_PER_IMAGE = 8, 200  # on which the maps are matched to the regression
MOST_MAP_LOSS = 0.005
EPSILON = 1e-7


def fit_scaling(checkpoint: Checkpoint, samples: Sequence[Sample], verdicts: Verdicts) -> ScoreScaling:
    """From the verdicts on the checkpoint's boxes in these samples. Empty if there is too little to go by."""
    verdicts, count = of_labelled_classes(samples, verdicts), BOXES_PER_OBJECT * len(object_classes(samples))
    best = verdicts[np.argsort(-verdicts.found.scores, kind="stable")[:count]]
    names = scalable_quantities(checkpoint)
    if best.correct.sum() < FEWEST_RIGHT or not names:
        return {}
    slope, offset = regress(best.found.scores, best.correct)
    paths = [samples[index].path for index in evenly(np.unique(best.images[best.correct]).tolist(), IMAGES)]
    coder, raw = _best_slots(checkpoint, paths)
    return match_maps(coder, raw, names, slope, offset)


def regress(scores: np.ndarray, correct: np.ndarray) -> tuple[float, float]:
    """Platt's scaling: the slope and offset that turn a score's logit into that of the box being right."""
    logits, right = _logit(scores), correct.sum()
    wanted = correct * (right + 1) / (right + 2)  # no split proves certainty
    top = np.quantile(logits, 0.99)

    def cost(values: np.ndarray) -> float:
        slope, offset = np.exp(values[0]), values[1]
        excess = max(slope * top + offset - HIGHEST_LOGIT, 0)
        return _cross_entropy(expit(slope * logits + offset), wanted) + PRIOR @ values**2 + right * excess**2

    log_slope, offset = minimize(cost, np.zeros(2), bounds=[np.log(SLOPES), (None, None)]).x
    return float(np.exp(log_slope)), float(offset)


def match_maps(
    coder: Coder, raw: dict[str, np.ndarray], names: Sequence[str], slope: float, offset: float
) -> ScoreScaling:
    """The scaling of the named quantities that changes these slots' scores as that slope and offset would."""
    before = _scores(coder, raw)
    wanted = expit(slope * _logit(before) + offset)

    def scaling(values: np.ndarray) -> ScoreScaling:
        return {name: (np.exp(a), b) for name, (a, b) in zip(names, values.reshape(-1, 2), strict=True)}

    def cost(values: np.ndarray) -> float:
        scaled = {name: a * raw[name] + b for name, (a, b) in scaling(values).items()}
        # The weak prior settles a map that these slots say little about, such as one that is always sure.
        return _cross_entropy(_scores(coder, raw | scaled), wanted) + 0.01 * values @ values

    fitted = minimize(cost, np.zeros(2 * len(names)), bounds=[np.log(SLOPES), (None, None)] * len(names)).x
    # Rounded, so that noise in the last digits of the scores does not reach the weights.
    return {name: (round(float(a), 2), round(float(b), 2)) for name, (a, b) in scaling(fitted).items()}


def is_better(calibrated: Assessment, before: Assessment) -> bool:
    """Scaling the factors of a product reorders some boxes, and summed scores decide DBSCAN's clusters."""
    error, old_error = calibrated.calibration_error or 0, before.calibration_error or 1
    return error <= old_error and calibrated.map >= before.map - MOST_MAP_LOSS


@torch.inference_mode()
def _best_slots(checkpoint: Checkpoint, paths: Sequence[Path]) -> tuple[Coder, dict[str, np.ndarray]]:
    """Each quantity's raw values, as (slots, depth), in each image's best-scored slots."""
    network, parts = checkpoint.network(), []
    coder = network.coder
    for canvas in canvases(paths, checkpoint.card):
        maps = {name: each.permute(0, 2, 3, 1).numpy() for name, each in network(as_input(canvas[None])).items()}
        raw = {
            each.name: np.concatenate([maps[each.map_name(stride)].reshape(-1, each.depth) for stride in coder.strides])
            for each in coder.quantities
        }
        best = np.argsort(-_scores(coder, raw).max(axis=1), kind="stable")[:SLOTS_PER_IMAGE]
        parts.append({name: values[best] for name, values in raw.items()})
    return coder, {name: np.concatenate([part[name] for part in parts], dtype=float) for name in parts[0]}


def _scores(coder: Coder, raw: dict[str, np.ndarray]) -> np.ndarray:
    return coder.scores({each.name: each.activate(NUMPY, raw[each.name]) for each in coder.quantities})


def _logit(scores: np.ndarray) -> np.ndarray:
    return logit(scores.astype(float).clip(EPSILON, 1 - EPSILON))


def _cross_entropy(scores: np.ndarray, wanted: np.ndarray) -> float:
    scores = scores.clip(EPSILON, 1 - EPSILON)
    return -float((wanted * np.log(scores) + (1 - wanted) * np.log1p(-scores)).sum())

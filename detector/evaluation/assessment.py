"""All that is measured of a model on a labelled split: average precision, thresholds and calibration."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace

import numpy as np

from detector.core.detections import Detections
from detector.datasets.dataset import Sample
from detector.evaluation.matching import Verdicts, judge, of_labelled_classes
from detector.evaluation.metrics import Metrics
from detector.evaluation.reliability import Reliability, measure_reliability
from detector.evaluation.thresholds import Sweep, pooled, sweep_classes


@dataclass(frozen=True)
class Assessment(Metrics):
    """Adds each class's best threshold, with its precision, recall and F1 there. A box is right at IoU 0.5.

    A class with no label has none of these four. One of which no object was found has no threshold.
    """

    labels: dict[str, int]
    thresholds: dict[str, float]
    precision: dict[str, float]
    recall: dict[str, float]
    f1: dict[str, float]
    overall: dict[str, float]  # the same four, for the best threshold that all classes could share
    calibration_error: float | None  # None if no box is scored above 0.2
    samples: Sequence[Sample] = field(repr=False, compare=False)
    verdicts: Verdicts = field(repr=False, compare=False)
    sweeps: dict[str, Sweep] = field(repr=False, compare=False)
    reliability: Reliability = field(repr=False, compare=False)


def assess(
    metrics: Metrics,
    samples: Sequence[Sample],
    found: Sequence[Detections],
    class_names: Sequence[str],
    lowest: np.ndarray | float = 0.0,
) -> Assessment:
    """`lowest` is the score from which boxes were looked for, perhaps by class. One above 1 leaves its class out."""
    lowest = np.broadcast_to(lowest, len(class_names))
    floors = {name: floor for name, floor in zip(class_names, lowest.tolist(), strict=True) if floor <= 1}
    samples = [replace(each, ignored=each.ignored | (lowest[each.class_ids] > 1)) for each in samples]
    verdicts = judge(samples, found)
    sweeps = sweep_classes(samples, verdicts, class_names)
    best = {name: sweep.best(floors[name]) for name, sweep in sweeps.items()}
    overall = pooled(sweeps.values()).best(max(floors[name] for name in sweeps)) if sweeps else None
    reliability = measure_reliability(of_labelled_classes(samples, verdicts))
    return Assessment(
        **vars(metrics),
        labels={name: sweeps[name].labels if name in sweeps else 0 for name in floors},
        thresholds={name: point.threshold for name, point in best.items() if point},
        precision={name: point.precision if point else 0.0 for name, point in best.items()},
        recall={name: point.recall if point else 0.0 for name, point in best.items()},
        f1={name: point.f1 if point else 0.0 for name, point in best.items()},
        overall=asdict(overall) if overall else {},
        calibration_error=reliability.error,
        samples=samples,
        verdicts=verdicts,
        sweeps=sweeps,
        reliability=reliability,
    )

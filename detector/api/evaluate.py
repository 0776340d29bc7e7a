"""detector.evaluate"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Unpack

import numpy as np

from detector.api.config import configure
from detector.api.data import DataKeys, for_model
from detector.api.load import MODEL_KEY, load_configured
from detector.core.checking import checked
from detector.core.console import command_line, say, show_table, track
from detector.core.errors import InputError
from detector.core.keys import EvaluateKeys
from detector.core.outputs import Outputs
from detector.datasets.splits import choose_split
from detector.datasets.unreadable import naming_unreadable
from detector.evaluation.assessment import Assessment, assess
from detector.evaluation.matching import object_classes
from detector.evaluation.metrics import EVALUATION_CONFIDENCE, measure, show_parts, with_room_for
from detector.evaluation.reliability import LOWEST_SCORE
from detector.evaluation.report.page import render_report
from detector.runtime.options import PredictOptions
from detector.zoo.model_files import model_file


@dataclass(frozen=True)
class _Keys:
    split: str
    out: Path | None


def evaluate(**keys: Unpack[EvaluateKeys]) -> Assessment:
    """Any model's COCO mAP and best thresholds on a split. Takes the keys of `detector evaluate --help`.

    Example:
        >>> metrics = detector.evaluate(model="best-int8.tflite", data="my-dataset", split="test")
        >>> print(metrics.map, metrics.map50, metrics.by_class["person"])
        >>> print(metrics.thresholds["person"], metrics.precision["person"], metrics.recall["person"])
    """
    config = configure("evaluate", keys, MODEL_KEY | {"data": "a dataset's folder or index file"})
    own, options, data = (
        checked(config, _Keys),
        checked(config, PredictOptions),
        checked(config | {"classes": None}, DataKeys),
    )
    predictor = load_configured(config)
    if isinstance(options.confidence, dict):  # the other classes must not rise to prediction's threshold
        options = replace(
            options, confidence=dict.fromkeys(predictor.class_names, EVALUATION_CONFIDENCE) | options.confidence
        )
    plan = predictor.plan(options)
    model = model_file(checked(config["model"], Path, "model"))
    samples = choose_split(for_model(data, predictor.card, model, own.split), own.split)
    wanted = np.flatnonzero(plan.thresholds <= 1).tolist()
    if not np.isin(object_classes(samples), wanted).any():
        classes = "this model's classes" if options.classes is None else "any class that classes= names"
        raise InputError(f"The {own.split} split of {data.as_typed} has no objects of {classes}.")
    if options.max_detections is None:
        plan = replace(plan, merging=with_room_for(samples, plan.merging))
    outputs = Outputs.create(own.out, "evaluate")
    summary, report = outputs.folder / "metrics.json", outputs.folder / "report.html"
    if (outputs.folder / "best.ckpt").exists():  # a run's folder, whose own report cannot be made again
        report = report.with_name("evaluation.html")
    outputs.require_replaceable([summary, report])

    with naming_unreadable(samples):
        found = list(track(predictor.stream([sample.path for sample in samples], plan), "Evaluating", len(samples)))
    metrics = measure(samples, found, predictor.class_names, wanted)
    assessment = assess(metrics, samples, found, predictor.class_names, plan.thresholds)
    outputs.write_json(summary, assessment.summary())
    title = f"{model.name} on {' and '.join(path.resolve().name for path in data.paths)}"
    outputs.write_text(report, render_report(title, str(model), own.split, predictor.card, assessment))
    _show(assessment)
    say(f"Wrote {summary} and {report}\nNext: {command_line('predict', model=config['model'], source='IMAGES')}")
    return assessment


def _show(result: Assessment) -> None:
    def row(name: str, labels: int, threshold: float | None, *figures: float | None) -> tuple[object, ...]:
        aps, rates = (f"{each:.4f}" for each in figures[:2]), (f"{each or 0:.3f}" for each in figures[2:])
        return name, labels, *aps, f"{threshold:.2f}" if threshold else "-", *rates

    columns = result.thresholds, result.by_class, result.by_class_50, result.precision, result.recall, result.f1
    rows = [row(name, count, *(each.get(name) for each in columns)) for name, count in result.labels.items() if count]
    threshold, *rates = (result.overall.get(key) for key in ("threshold", "precision", "recall", "f1"))
    rows.append(row("all", sum(result.labels.values()), threshold, result.map, result.map50, *rates))
    show_table(("Class", "Labels", "AP50-95", "AP50", "Threshold", "Precision", "Recall", "F1"), rows)
    say("Precision, recall and F1 are at IoU 0.5, and at the threshold with the best F1.")
    if result.calibration_error is not None:
        say(f"Calibration error of the boxes scored above {LOWEST_SCORE}: {result.calibration_error:.3f}")
    show_parts(result)

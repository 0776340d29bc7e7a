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
from detector.evaluation.metrics import EVALUATION_CONFIDENCE, Metrics, has_objects, measure, with_room_for
from detector.runtime.options import PredictOptions
from detector.zoo.model_files import model_file

MOST_ROWS = 20


@dataclass(frozen=True)
class _Keys:
    split: str
    out: Path | None


def evaluate(**keys: Unpack[EvaluateKeys]) -> Metrics:
    """COCO mAP of any model on a dataset's split. Takes the keys of `detector evaluate --help`.

    Example:
        >>> metrics = detector.evaluate(model="best-int8.tflite", data="my-dataset", split="test")
        >>> print(metrics.map, metrics.map50, metrics.by_class["person"])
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
    if not has_objects(samples):
        raise InputError(f"The {own.split} split of {data.data} has no objects of this model's classes.")
    if options.max_detections is None:
        plan = replace(plan, merging=with_room_for(samples, plan.merging))
    outputs = Outputs.create(own.out, "evaluate")
    path = outputs.folder / "metrics.json"
    outputs.require_replaceable([path])

    found = list(track(predictor.stream([sample.path for sample in samples], plan), "Evaluating", len(samples)))
    metrics = measure(samples, found, predictor.class_names, np.flatnonzero(plan.thresholds <= 1).tolist())
    outputs.write_json(path, metrics.summary())

    rows = [
        (name, f"{ap:.4f}", f"{metrics.by_class_50[name]:.4f}")
        for name, ap in metrics.by_class.items()
        if ap is not None
    ]
    show_table(
        ("Class", "AP50-95", "AP50"),
        [*(rows if len(rows) <= MOST_ROWS else []), ("all", f"{metrics.map:.4f}", f"{metrics.map50:.4f}")],
    )
    say(f"Wrote {path}\nNext: {command_line('predict', model=config['model'], source='IMAGES')}")
    return metrics

"""report.html: one page that needs no other file, no script and no network."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import jinja2
import numpy as np

from detector.core.card import ModelCard
from detector.core.detections import Detections, Origin
from detector.core.drawing import draw_boxes
from detector.core.images import read_reduced
from detector.core.placement import Placement
from detector.datasets.dataset import EVERY_CLASS, Sample
from detector.evaluation.assessment import Assessment
from detector.evaluation.matching import confusion_matrix, mistakes_by_image
from detector.evaluation.report.charts import Chart, Line
from detector.evaluation.thresholds import ENOUGH_LABELS, THRESHOLDS, pooled
from detector.runtime.options import DEFAULT_CONFIDENCE

WORST_IMAGES = 6
PICTURE_SIZE = (560, 560)
MOST_CLASSES_DRAWN = 20  # the commonest, in the curves and the confusion matrix


@dataclass(frozen=True)
class Training:
    """What a run adds to its best model's report."""

    best_epoch: int
    epochs: int
    charts: Sequence[Chart]
    batch: np.ndarray  # a picture of augmented images


def render_report(
    title: str, model: str, split: str, card: ModelCard, assessment: Assessment, training: Training | None = None
) -> str:
    names, samples, verdicts = card.class_names, assessment.samples, assessment.verdicts
    confidence = assessment.overall.get("threshold", DEFAULT_CONFIDENCE)
    confident = verdicts[verdicts.found.scores >= np.float32(confidence)]
    confusion, mistakes = confusion_matrix(samples, confident, len(names)), mistakes_by_image(samples, confident)
    commonest = np.lexsort((-confusion.sum(axis=0)[:-1], -confusion.sum(axis=1)[:-1]))
    drawn = sorted(commonest[:MOST_CLASSES_DRAWN].tolist())
    worst = [i for i in np.argsort(-mistakes, kind="stable")[:WORST_IMAGES].tolist() if mistakes[i]]

    return template("evaluation/report/page.html.jinja").render(
        title=title,
        model=model,
        split=split,
        card=card,
        metrics=assessment,
        training=training,
        confidence=confidence,
        enough_labels=ENOUGH_LABELS,
        charts=_charts(assessment, {names[i]: i for i in drawn if names[i] in assessment.sweeps}),
        confusion_names=[*(names[i] for i in drawn), "background"],
        confusion=confusion[np.ix_([*drawn, -1], [*drawn, -1])].tolist(),
        worst=[
            _comparison(card, samples[i], confident.found[confident.images == i]) | {"mistakes": mistakes[i]}
            for i in worst
        ],
    )


def template(path: str) -> jinja2.Template:
    """By its path in the package. It keeps users' text as text."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader("detector", "."), autoescape=True)
    environment.filters["embedded"] = embedded
    return environment.get_template(path)


def _charts(assessment: Assessment, class_ids: dict[str, int]) -> list[Chart]:
    sweeps, reliability = assessment.sweeps, assessment.reliability
    recalls = np.linspace(0, 1, len(assessment.precision_50))
    precisions = [
        Line(name, recalls, assessment.precision_50[:, i], n) for n, (name, i) in enumerate(class_ids.items())
    ]
    f1s = [Line(name, THRESHOLDS, sweeps[name].f1, n) for n, name in enumerate(class_ids)]
    shared = [Line("all classes", THRESHOLDS, pooled(sweeps.values()).f1)] if len(sweeps) > 1 else []
    shares = Line("this model", reliability.mean_score, reliability.share_right, 0)
    return [
        Chart("Precision", "recall", precisions),
        Chart("F1", "threshold", [*f1s, *shared]),
        Chart("Share of boxes that are right", "score", [shares, Line("calibrated", [0, 1], [0, 1])]),
    ]


def _comparison(card: ModelCard, sample: Sample, found: Detections) -> dict[str, object]:
    names, size = card.class_names, (sample.height, sample.width)
    fitted = Placement.fit(size, PICTURE_SIZE, "letterbox")
    placement = Placement(size, fitted.content, fitted.content)
    image = placement.paint(read_reduced(sample.path, lambda *_: fitted.scale, card.pixel_range)[0])
    labels = [
        "ignored" if ignored or class_id == EVERY_CLASS else names[class_id]
        for class_id, ignored in zip(sample.class_ids, sample.ignored, strict=True)
    ]
    return {
        "name": sample.path.name,
        "truth": draw_boxes(image, placement.to_canvas(sample.boxes), sample.class_ids, labels),
        "found": found.with_boxes(placement.to_canvas(found.boxes)).with_origin(Origin(names)).draw(image),
    }


def embedded(image: np.ndarray) -> str:
    _, encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()

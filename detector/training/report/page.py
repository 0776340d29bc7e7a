"""report.html: one page that needs no other file, no script and no network."""

import base64
import math
from collections.abc import Mapping, Sequence

import cv2
import jinja2
import numpy as np

from detector.core.card import ModelCard
from detector.core.drawing import class_colour, contact_sheet, draw_boxes, draw_detections
from detector.core.images import read_image
from detector.core.placement import Placement
from detector.datasets.dataset import EVERY_CLASS
from detector.evaluation.matching import analyse
from detector.training.data.batches import Batches, Place
from detector.training.data.datamodule import DetectorDataModule
from detector.training.history import Row, Validation

WORST_IMAGES = 6
PICTURE_SIZE = (560, 560)
MOST_CLASSES_DRAWN = 20  # the commonest, in the curves and the confusion matrix

Series = tuple[str, Sequence[float], Sequence[float], int]  # name, x, y, colour's index


def render_report(
    title: str, card: ModelCard, data: DetectorDataModule, history: Sequence[Row], best: Validation, best_epoch: int
) -> str:
    samples, names = best.samples, card.class_names
    mistakes = analyse(samples, best.found, len(names))
    counts = mistakes.confusion.sum(axis=1)[:-1]
    drawn = sorted(i for i in np.argsort(-counts, kind="stable")[:MOST_CLASSES_DRAWN].tolist())
    recalls = np.linspace(0, 1, len(best.metrics.precision_50)).tolist()
    losses = [name for name in (history[0] if history else ()) if name.endswith("loss")]
    worst = [i for i in np.argsort(-mistakes.per_image, kind="stable")[:WORST_IMAGES].tolist() if mistakes.per_image[i]]

    environment = jinja2.Environment(loader=jinja2.PackageLoader("detector.training.report", "."), autoescape=True)
    return environment.get_template("page.html.jinja").render(
        title=title,
        card=card,
        metrics=best.metrics,
        best_epoch=best_epoch,
        epochs=len(history),
        mistakes=mistakes,
        counts=counts.tolist(),
        curves=[
            _chart(
                "Training loss",
                "epoch",
                _by_epoch(history, {name: name.replace("_", " ") for name in losses}),
                None,
            ),
            _chart("Validation", "epoch", _by_epoch(history, {"map": "mAP50-95", "map50": "mAP50"})),
            _chart(
                "Precision at IoU 0.5",
                "recall",
                [(names[i], recalls, best.metrics.precision_50[:, i].tolist(), i) for i in drawn if counts[i]],
            ),
            _chart(
                "F1 at IoU 0.5",
                "confidence",
                [("all classes", mistakes.thresholds.tolist(), mistakes.f1.tolist(), 0)],
            ),
        ],
        confusion_names=[*(names[i] for i in drawn), "background"],
        confusion=mistakes.confusion[np.ix_([*drawn, -1], [*drawn, -1])].tolist(),
        batch=_embedded(_augmented_batch(data.batches)),
        worst=[
            _comparison(card, best, i, mistakes.best_confidence) | {"mistakes": mistakes.per_image[i]} for i in worst
        ],
    )


def _by_epoch(history: Sequence[Row], titles: Mapping[str, str]) -> list[Series]:
    return [
        (
            title,
            [row["epoch"] for row in history if key in row],
            [row[key] for row in history if key in row],
            index,
        )
        for index, (key, title) in enumerate(titles.items())
    ]


def _chart(title: str, x_label: str, series: Sequence[Series], top: float | None = 1.0) -> dict[str, object]:
    """Lines as fractions of their axes, for the page to draw as SVG."""
    right = max([1.0, *(x for _, xs, _, _ in series for x in xs)])
    right = 4 * math.ceil(right / 4) if right > 1 else right  # whole epochs at the ticks
    top = top or max([1e-6, *(y for _, _, ys, _ in series for y in ys)])
    lines = [
        {
            "name": name,
            "colour": "rgb({:.0f},{:.0f},{:.0f})".format(*np.multiply(class_colour(colour), 0.75)),
            "points": [(x / right, y / top) for x, y in zip(xs, ys, strict=True)],
        }
        for name, xs, ys, colour in series
    ]
    return {"title": title, "x_label": x_label, "right": right, "top": top, "lines": lines}


def _augmented_batch(batches: Batches) -> np.ndarray:
    pixels, labels = batches.draw(Place(0, 0))
    drawn = [
        draw_boxes(image, boxes[~ignored], class_ids[~ignored], [""] * int((~ignored).sum()))
        for image, (boxes, class_ids, ignored) in zip(pixels[:8], labels, strict=False)
    ]
    return contact_sheet(drawn, columns=4, side=288)


def _comparison(card: ModelCard, best: Validation, index: int, confidence: float) -> dict[str, object]:
    sample, found, names = best.samples[index], best.found[index], card.class_names
    size = sample.height, sample.width
    content = Placement.fit(size, PICTURE_SIZE, "letterbox").content
    placement = Placement(size, content, content)
    image = placement.paint(read_image(sample.path, card.pixel_range))
    labels = [
        "ignored" if ignored or class_id == EVERY_CLASS else names[class_id]
        for class_id, ignored in zip(sample.class_ids, sample.ignored, strict=True)
    ]
    found = found[found.scores >= confidence]
    return {
        "name": sample.path.name,
        "truth": _embedded(draw_boxes(image, placement.to_canvas(sample.boxes), sample.class_ids, labels)),
        "found": _embedded(draw_detections(image, found.with_boxes(placement.to_canvas(found.boxes)), names)),
    }


def _embedded(image: np.ndarray) -> str:
    _, encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 85])
    return "data:image/jpeg;base64," + base64.b64encode(encoded.tobytes()).decode()

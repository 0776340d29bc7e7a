"""The report of a finished run: its best model's, with the run's curves and an augmented batch."""

from collections.abc import Mapping, Sequence

import numpy as np

from detector.core.card import ModelCard
from detector.core.drawing import contact_sheet, draw_boxes
from detector.evaluation.assessment import Assessment
from detector.evaluation.report.charts import Chart, Line
from detector.evaluation.report.page import Training, render_report
from detector.training.data.batches import Batches, Place
from detector.training.folder import BEST
from detector.training.history import Row


def run_report(
    title: str, card: ModelCard, batches: Batches, history: Sequence[Row], best: Assessment, best_epoch: int
) -> str:
    names = [name for name in (history[0] if history else ()) if name.endswith("loss")]
    losses = _by_epoch(history, {name: name.replace("_", " ") for name in names})
    charts = [
        Chart("Training loss", "epoch", losses, max([1e-6, *(y for line in losses for y in line.ys)])),
        Chart("Validation", "epoch", _by_epoch(history, {"map": "mAP50-95", "map50": "mAP50"})),
    ]
    training = Training(best_epoch, len(history), charts, _augmented_batch(batches))
    return render_report(title, BEST, "val", card, best, training)


def _by_epoch(history: Sequence[Row], titles: Mapping[str, str]) -> list[Line]:
    return [
        Line(title, [row["epoch"] for row in history if key in row], [row[key] for row in history if key in row], index)
        for index, (key, title) in enumerate(titles.items())
    ]


def _augmented_batch(batches: Batches) -> np.ndarray:
    pixels, labels = batches.draw(Place(0, 0))
    drawn = [
        draw_boxes(image, boxes[~ignored], class_ids[~ignored], [""] * int((~ignored).sum()))
        for image, (boxes, class_ids, ignored) in zip(pixels[:8], labels, strict=False)
    ]
    return contact_sheet(drawn, columns=4, side=288)

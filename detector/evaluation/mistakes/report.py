"""The ranking as a table, and its top as a page of pictures that needs no other file, script or network."""

from collections import Counter
from collections.abc import Sequence
from typing import get_args

import cv2
import numpy as np

from detector.core import boxes as geometry
from detector.core.card import PixelRange
from detector.core.csv_text import csv_text
from detector.core.images import read_reduced
from detector.datasets.dataset import Dataset
from detector.evaluation.mistakes.ranking import Kind, Suspect
from detector.evaluation.report.page import embedded, template

TABLE, PAGE = "mistakes.csv", "mistakes.html"
LEAST_SHOWN, MOST_SHOWN = 0.1, 40  # the suspicion that earns a picture, and the pictures of each kind
PICTURE = np.array([440, 330])
SURROUNDINGS = 1.8  # a picture's side, in sides of its box
LEAST_SHARE = 0.15  # of the image's width, however small the box


def ranking_table(ranking: Sequence[Suspect], dataset: Dataset) -> str:
    names, split_of = dataset.class_names, _split_of(dataset)
    header = ("rank", "suspicion", "mistake", "split", "image", "label", "x1", "y1", "x2", "y2", "model_says", "score")
    rows = (
        (
            *(rank, round(each.suspicion, 4), each.kind, split_of[each.sample], str(each.sample.path)),
            "" if each.class_id is None else names[each.class_id],
            *each.box.astype(float).round(1),
            *((names[each.guess.class_id], round(each.guess.score, 3)) if each.guess else ("", "")),
        )
        for rank, each in enumerate(ranking, 1)
    )
    return csv_text(header, rows)


def ranking_page(ranking: Sequence[Suspect], dataset: Dataset, model: str, pixel_range: PixelRange | None) -> str:
    shown, counts = [], Counter[Kind]()
    for rank, each in enumerate(ranking, 1):
        if each.suspicion >= LEAST_SHOWN and counts[each.kind] < MOST_SHOWN:
            counts[each.kind] += 1
            shown.append({"rank": rank, "suspect": each} | _picture(each, pixel_range))
    return template("evaluation/mistakes/page.html.jinja").render(
        dataset=dataset,
        model=model,
        shown=shown,
        counts={kind: counts[kind] for kind in get_args(Kind) if counts[kind]},
        labels=sum(each.class_id is not None for each in ranking),
        split_of=_split_of(dataset),
        size=PICTURE.tolist(),
        most_shown=MOST_SHOWN,
        table=TABLE,
    )


def _split_of(dataset: Dataset) -> dict[object, str]:
    return {sample: split for split, samples in dataset.splits.items() for sample in samples}


def _picture(suspect: Suspect, pixel_range: PixelRange | None) -> dict[str, object]:
    """The box's surroundings, and the boxes in that picture's pixels as left, top, width and height."""
    sample = suspect.sample
    limits = np.array([sample.width, sample.height])
    boxes = np.stack([suspect.box, suspect.guess.box if suspect.guess else suspect.box])
    low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0)
    wanted = np.minimum(np.maximum(SURROUNDINGS * (high - low), LEAST_SHARE * limits), limits)
    scale = (PICTURE / wanted).min()
    side = np.minimum(PICTURE / scale, limits)
    start = np.clip((low + high - side) / 2, 0, limits - side)

    pixels, _ = read_reduced(sample.path, lambda *_: scale, pixel_range)
    reduction = pixels.shape[1] / sample.width
    (left, top), (right, bottom) = (
        np.floor(start * reduction).astype(int),
        np.ceil((start + side) * reduction).astype(int),
    )
    start, side = np.array([left, top]) / reduction, np.array([right - left, bottom - top]) / reduction
    size = np.ceil(side * min(scale, reduction)).astype(int).tolist()
    crop = cv2.resize(pixels[top:bottom, left:right], size, interpolation=cv2.INTER_AREA)
    corner = (PICTURE - side * scale) / 2

    def placed(boxes: np.ndarray) -> list[list[float]]:
        return geometry.to_xywh((boxes - np.tile(start, 2)) * scale + np.tile(corner, 2)).round(1).tolist()

    window = np.concatenate([start, start + side])[None]
    others = sample.boxes[geometry.intersections(sample.boxes, window)[:, 0] > 0]
    return {"image": embedded(crop), "window": placed(window)[0], "boxes": placed(boxes), "others": placed(others)}

"""The tables that `check` prints: counts by split and class, and the sizes of the boxes."""

import numpy as np

from detector.core import boxes as geometry
from detector.core import console
from detector.datasets.dataset import Dataset, Sample

TINY_SIDE = 8  # pixels at the network's input: one cell of the finest map
SIDE_EDGES = (0, 4, TINY_SIDE, 32, 96, np.inf)
TINY_SHARE_WORTH_ADVICE = 0.2


def class_counts(samples: list[Sample], dataset: Dataset) -> np.ndarray:
    class_ids = [class_id for sample in samples for class_id in sample.class_ids[~sample.ignored].tolist()]
    return np.bincount(np.array(class_ids, int), minlength=len(dataset.class_names))


def show_counts(dataset: Dataset) -> None:
    columns = []
    for samples in dataset.splits.values():
        counts = class_counts(samples, dataset)
        backgrounds = sum(bool(sample.ignored.all()) for sample in samples)
        regions = sum(sample.ignored.sum() for sample in samples)
        columns.append([f"{count:,}" for count in (len(samples), backgrounds, regions, counts.sum(), *counts)])
    titles = [
        "images",
        "  background",
        "ignore regions",
        "boxes",
        *(f"  {name}" for name in dataset.class_names),
    ]
    console.say("")
    console.show_table(["", *dataset.splits], zip(titles, *columns, strict=True))


def show_box_sizes(dataset: Dataset, image_size: tuple[int, int]) -> None:
    height, width = image_size
    sides = np.concatenate(
        [
            geometry.sizes(sample.boxes[~sample.ignored]).min(axis=1)
            * min(height / sample.height, width / sample.width)
            for sample in dataset.samples
        ]
    )
    if not len(sides):
        return
    counts, _ = np.histogram(sides, SIDE_EDGES)
    rows = [
        (
            f"{low} to {high} px" if high < np.inf else f"{low} px or more",
            f"{count:,}",
            f"{count / len(sides):.0%}",
        )
        for low, high, count in zip(SIDE_EDGES, SIDE_EDGES[1:], counts, strict=False)
    ]
    console.say("")
    console.show_table([f"shorter side at {width}×{height}", "boxes", "share"], rows)
    if (tiny := (sides < TINY_SIDE).mean()) > TINY_SHARE_WORTH_ADVICE:
        console.say(f"{tiny:.0%} of the boxes shrink below {TINY_SIDE} px. Try a larger image_size=, or tile=true.")

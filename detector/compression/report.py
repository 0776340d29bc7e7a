"""The table and the charts that end a compression."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from detector.compression.folder import PAGE, TABLE, CompressionFolder
from detector.core.card import ModelCard, Size
from detector.core.console import say, show_table
from detector.core.csv_text import csv_text
from detector.evaluation.report.charts import Chart, Line
from detector.evaluation.report.page import template
from detector.runtime.backends.base import SIZE_MULTIPLE

HEADER = ("int8 file", "MB", "ms", "Speed-up", "mAP50-95", "mAP kept")


class Row(NamedTuple):
    name: str
    ms: float
    mb: float
    map: float


def smaller_sizes(card: ModelCard, latency_share: float) -> list[Size]:
    """The input sizes on either side of the one that would give this share of the latency.

    A tiled model has none, since smaller tiles would only be more tiles.
    """
    (height, width), longest = card.image_size, max(card.image_size)
    below = math.floor(longest * latency_share**0.5 / SIZE_MULTIPLE)
    scales = [each * SIZE_MULTIPLE / longest for each in (below + 1, below)]
    return [(_side(height * each), _side(width * each)) for each in scales if 0 < each < 1 and not card.tile_scale]


def write_report(folder: CompressionFolder, steps: Sequence[Row], resized: Sequence[Row]) -> None:
    """`steps` start with the source. `resized` are the source at smaller input sizes, with no training."""
    source, rows = steps[0], [*steps, *resized]
    cells = [
        (name, f"{mb:.2f}", f"{ms:.2f}", f"{source.ms / ms:.2f}×", f"{score:.3f}", f"{score / (source.map or 1):.1%}")
        for name, ms, mb, score in rows
    ]
    say("")
    show_table(HEADER, cells)
    say("Times are the network's, on one thread of this machine. A device's will differ.")

    figures = [(row.name, *(round(each, 4) for each in row[1:])) for row in rows]
    folder.outputs.write_text(folder.path / TABLE, csv_text(Row._fields, figures))
    page = template("compression/page.html.jinja").render(
        title=folder.path.resolve().name,
        header=HEADER,
        rows=cells,
        result=cells[len(steps) - 1],
        charts=[_chart("latency", "ms", steps, resized), _chart("size", "mb", steps, [])],
    )
    folder.outputs.write_text(folder.path / PAGE, page)


def _chart(word: str, cost: str, steps: Sequence[Row], resized: Sequence[Row]) -> Chart:
    source = steps[0]
    series = {"pruned": steps} | ({"a smaller image_size": [source, *resized]} if resized else {})
    lines = [
        Line(name, [getattr(row, cost) / getattr(source, cost) for row in rows], [row.map for row in rows], colour)
        for colour, (name, rows) in enumerate(series.items())
    ]
    return Chart(
        f"mAP50-95 by {word}", f"share of the source's {word}", lines, max(row.map for row in [*steps, *resized])
    )


def _side(length: float) -> int:
    return SIZE_MULTIPLE * max(1, round(length / SIZE_MULTIPLE))

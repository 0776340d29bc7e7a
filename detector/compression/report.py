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
    longest = max(card.image_size)
    cells = longest * latency_share**0.5 / SIZE_MULTIPLE
    sides = [SIZE_MULTIPLE * each for each in (math.floor(cells) + 1, math.floor(cells))]
    return [
        tuple(SIZE_MULTIPLE * max(1, round(each * side / longest / SIZE_MULTIPLE)) for each in card.image_size)
        for side in sides
        if 0 < side < longest and not card.tile_scale
    ]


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

    def line(name: str, points: Sequence[Row], cost: str, colour: int) -> Line:
        return Line(
            name, [getattr(row, cost) / getattr(source, cost) for row in points], [row.map for row in points], colour
        )

    top = min(1.0, math.ceil(5.5 * max(row.map for row in rows) or 1) / 5)
    charts = [
        Chart(
            f"mAP50-95 by {word}",
            f"share of the source's {word}",
            [
                line("pruned", steps, cost, 0),
                *([line("a smaller image_size", [source, *resized], cost, 1)] * bool(resized)),
            ],
            top,
        )
        for cost, word in (("ms", "latency"), ("mb", "size"))
    ]
    folder.outputs.write_text(
        folder.path / TABLE, csv_text(Row._fields, [(row.name, *(round(each, 4) for each in row[1:])) for row in rows])
    )
    page = template("compression/page.html.jinja")
    title = folder.path.resolve().name
    folder.outputs.write_text(
        folder.path / PAGE,
        page.render(title=title, header=HEADER, rows=cells, result=cells[len(steps) - 1], charts=charts),
    )

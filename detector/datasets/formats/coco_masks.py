"""The box around a COCO segmentation: polygons, or a run-length mask that is never drawn."""

from typing import Any

from detector.datasets.parsing.raw_labels import Corners, NoAreaError, enclosing
from detector.datasets.parsing.values import number

_MOST_BITS = 65  # in one run's length


def around_segmentation(segmentation: Any) -> Corners:
    if isinstance(segmentation, dict):
        counts, (height, width) = segmentation["counts"], (int(number(side)) for side in segmentation["size"])
        runs = _decompressed(counts) if isinstance(counts, str) else [int(number(run)) for run in counts]
        return _around_runs(runs, height, width)
    polygons = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return enclosing([number(value) for polygon in polygons for value in polygon])


def _around_runs(runs: list[int], height: int, width: int) -> Corners:
    """The runs go down each column in turn, and every second one is the object."""
    if min(height, width) < 1 or min(runs, default=0) < 0 or sum(runs) != height * width:
        raise ValueError(f"its mask's counts do not add up to {width}×{height} pixels")
    points: list[float] = []
    start = 0
    for position, run in enumerate(runs):
        if position % 2 and run:
            (left, top), (right, bottom) = divmod(start, height), divmod(start + run - 1, height)
            if right > left:  # It leaves one column at the bottom, and enters the next at the top.
                top, bottom = 0, height - 1
            points += left, top, right + 1, bottom + 1
        start += run
    if not points:
        raise NoAreaError("an empty mask")
    return enclosing(points)


def _decompressed(counts: str) -> list[int]:
    """Each character holds five bits of a signed number, lowest first, and a sixth that says whether more follow.

    From the fourth run on, that number is the difference from the run before last.
    """
    runs: list[int] = []
    value = bits = 0
    for character in counts:
        code = ord(character) - ord("0")
        value, bits = value | (code & 0b11111) << bits, bits + 5
        if code not in range(64) or bits > _MOST_BITS:
            raise ValueError("its mask's counts are not COCO's compressed runs")
        if not code & 0b100000:
            signed = value - (1 << bits) if code & 0b10000 else value
            runs.append(signed + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs

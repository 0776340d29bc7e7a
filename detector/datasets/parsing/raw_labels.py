"""Labels as a format's reader hands them over: parsed, but not yet held against their images."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from detector.datasets.findings import Findings
from detector.datasets.parsing.values import number

Corners = tuple[float, float, float, float]
Record = TypeVar("Record")
Parsed = TypeVar("Parsed")

MAX_FRACTION = 2  # A box may overhang its image, but not by as much as this.
DONT_CARE = "DontCare"
# What KITTI and LabelMe call a region in which nothing counts. Converted datasets keep these names.
IGNORE_NAMES = frozenset({DONT_CARE.lower(), "__ignore__"})


class Box(NamedTuple):
    name: str
    corners: Corners
    place: int  # in its file, counted in the unit of its `Labels`
    ignored: bool = False
    area: float = math.nan


@dataclass(slots=True)
class Labels:
    """What one file says about one image."""

    source: Path
    boxes: list[Box] = field(default_factory=list)
    unit: str = "line"
    size: tuple[float, float] | None = None  # the height and width that the file states
    in_fractions: bool = False
    image_name: str = ""
    in_index: bool = False  # whether the file holds other images' labels too
    unlabelled: frozenset[str] = frozenset()  # the classes whose objects may have no box here

    def where(self, box: Box) -> str:
        return f"{self.source}, {self.unit} {box.place}"


class LabelledImage(NamedTuple):
    path: Path
    labels: Labels
    split: str | None = None  # None leaves it to the folders' names


class Contents(NamedTuple):
    images: list[LabelledImage]
    class_names: Sequence[str] = ()  # those that the files declare, in their order
    box_format: str | None = None  # the one that the boxes were read in, where box_format= can change it
    stated_ids: Mapping[str, int] = {}  # by class name, where the files number their classes


class NoAreaError(ValueError):
    """A shape, such as a point or a line, that outlines no object."""


def parse_each(
    records: Iterable[tuple[int, Record]],
    parse: Callable[[Record, int], Parsed],
    source: Path,
    findings: Findings,
    unit: str = "line",
) -> list[Parsed]:
    """Parse a file's numbered records, and go on past the bad ones so that all are reported."""
    parsed = []
    for place, record in records:
        try:
            parsed.append(parse(record, place))
        except NoAreaError as shape:
            findings.warn("Shapes that outline no object, skipped", f"{source}, {unit} {place} ({shape})")
        except ValueError as error:
            findings.errors.append(f"{source}, {unit} {place}: {error}.")
        except KeyError as key:
            findings.errors.append(f"{source}, {unit} {place}: {key} is missing.")
        except (TypeError, AttributeError):
            findings.errors.append(f"{source}, {unit} {place}: a value is of the wrong type.")
    return parsed


def stated_size(height: Any, width: Any) -> tuple[float, float] | None:
    """Tools write 0 or nothing for a size that they do not know; the image itself will tell."""
    try:
        size = number(height), number(width)
    except ValueError:
        return None
    return size if min(size) >= 1 else None


def are_fractions(boxes: Sequence[Box]) -> bool:
    """Whether the corners can only be fractions of the image, and not pixels."""
    if any(max(box.corners) >= MAX_FRACTION for box in boxes):
        return False
    return any(value % 1 for box in boxes for value in box.corners)


def enclosing(coordinates: Sequence[float]) -> Corners:
    """The box around the points x, y, x, y..."""
    if not coordinates or len(coordinates) % 2:
        raise ValueError("its points are not pairs of x and y")
    xs, ys = coordinates[::2], coordinates[1::2]
    return min(xs), min(ys), max(xs), max(ys)

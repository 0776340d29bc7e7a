"""A YOLO row: its fields, and whether they hold a box, a polygon, or a box and then its keypoints."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.formats.yolo_names import Names, class_id
from detector.datasets.parsing.box_formats import Conversion
from detector.datasets.parsing.documents import numbered_rows, read_text
from detector.datasets.parsing.raw_labels import MAX_FRACTION, Box, enclosing
from detector.datasets.parsing.values import number

MAX_UNNAMED_CLASSES = 10_000
FILES_SAMPLED, ROWS_SAMPLED = 200, 10
POSE_SHARE = 0.8  # of the rows; up to half of all polygons pass for a pose by chance
MARGIN = 0.03  # of the image, by which a pose's box may overhang it, and a keypoint its box
KEYPOINTS_REMEDY = "If a box is followed by keypoints, set yolo_rows=keypoints, or add kpt_shape to data.yaml"
_LONG_ROW_HINT = f". {KEYPOINTS_REMEDY}"
_TRACK_ID = re.compile(r"(-1|\d+)(\.0*)?")


def read_rows(file: Path) -> Iterator[tuple[int, list[str]]]:
    """The numbered rows' fields, less a track id after a box."""
    text = read_text(file)
    for line, fields in numbered_rows(text, _split_punctuated if "," in text or ";" in text else str.split):
        yield line, fields[:5] if len(fields) == 6 and _TRACK_ID.fullmatch(fields[5]) else fields


def _split_punctuated(row: str) -> list[str]:
    """Commas are decimal ones if the row has enough fields without them."""
    fields = [field.strip(",") for field in row.replace(";", " ").split()]
    if len(fields) >= 5 and not any("." in field and "," in field for field in fields):
        return [field.replace(",", ".") for field in fields if field]
    return re.findall(r"[^\s,;]+", row)


def parse_row(names: Names | None, has_keypoints: bool, to_corners: Conversion, row: Sequence[Any], line: int) -> Box:
    first, *values = map(number, row[:5] if has_keypoints else row)
    hint = _LONG_ROW_HINT if len(values) > 5 else ""
    if len(values) == 4:
        corners = to_corners(*values)
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = enclosing(values)
    else:
        raise ValueError(f"{len(row)} fields, where a row has a class and 4 numbers, or 3 or more x y pairs{hint}")
    if max(values) >= MAX_FRACTION or min(values) <= -MAX_FRACTION:
        raise ValueError(f"{max(values, key=abs):g} looks like pixels, where YOLO has fractions from 0 to 1{hint}")
    return Box(_name(class_id(first), names), corners, line)


def _name(id_: int, names: Names | None) -> str:
    if names is None:
        if id_ >= MAX_UNNAMED_CLASSES:
            raise ValueError(f"the class id {id_} is too large to go without a list of names")
        return str(id_)
    if id_ not in names.by_id:
        raise ValueError(f"the class id {id_} is beyond the {len(names.by_id)} names in {names.source}")
    return names.by_id[id_]


def hold_keypoints(files: list[Path], findings: Findings) -> bool:
    """Whether the rows plainly do. Where they could as well be polygons, that is a doubt."""
    sampled = files[:: math.ceil(len(files) / FILES_SAMPLED) or 1]
    rows = [(file, line, values) for file in sampled for line, values in _long_rows(file)]
    if len({len(values) for _, _, values in rows}) != 1:  # Every pose has as many keypoints.
        return False
    poses = [(file, line) for file, line, values in rows if _could_be_pose(values)]
    if len(poses) < POSE_SHARE * len(rows):
        return False
    if all(len(values) % 3 == 1 and set(values[6::3]) <= {0, 1, 2} for _, _, values in rows):
        findings.notes.append(f"Rows such as those of {rows[0][0]} end in keypoints, which are not used.")
        return True
    file, line = poses[0]
    findings.doubt(
        f"Rows such as {file}, line {line} could be polygons, or boxes with keypoints.",
        f"{KEYPOINTS_REMEDY}. If they are polygons, set yolo_rows=polygons.",
    )
    return False


def _long_rows(file: Path) -> Iterator[tuple[int, list[float]]]:
    """The numbers after the class, on the first rows that have more than a box. Bad files are reported elsewhere."""
    with suppress(InputError, ValueError):
        for line, fields in islice(read_rows(file), ROWS_SAMPLED):
            if len(fields) > 6:
                yield line, [number(field) for field in fields[1:]]


def _could_be_pose(values: list[float]) -> bool:
    x, y, width, height, *rest = values
    box_fits = width > 0 and height > 0 and max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) <= 0.5 + MARGIN
    if not box_fits or _is_oriented_box(values):
        return False
    for step in (2, 3):  # x y, or x y visibility
        seen = [point for point in zip(rest[::step], rest[1::step], strict=False) if max(point) > 0]
        inside = sum(abs(px - x) <= width / 2 + MARGIN and abs(py - y) <= height / 2 + MARGIN for px, py in seen)
        if len(rest) % step == 0 and 2 * inside >= len(seen):
            return True
    return False


def _is_oriented_box(values: list[float]) -> bool:
    """Its corners form a parallelogram: the two diagonals have one middle."""
    if len(values) != 8:
        return False
    x1, y1, x2, y2, x3, y3, x4, y4 = values
    has_area = abs((x2 - x1) * (y3 - y2) - (y2 - y1) * (x3 - x2)) > 1e-8
    return has_area and math.dist((x1 + x3, y1 + y3), (x2 + x4, y2 + y4)) < 0.005

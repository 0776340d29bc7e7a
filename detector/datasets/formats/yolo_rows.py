"""What a YOLO row of more than five numbers holds: a polygon, or a box and then its keypoints."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.parsing.documents import numbered_rows, read_text
from detector.datasets.parsing.values import number

FILES_SAMPLED, ROWS_SAMPLED = 200, 10
POSE_SHARE = 0.8  # of the rows; up to half of all polygons pass for a pose by chance
MARGIN = 0.03  # of the image, by which a pose's box may overhang it, and a keypoint its box
KEYPOINTS_REMEDY = "If a box is followed by keypoints, set yolo_rows=keypoints, or add kpt_shape to data.yaml"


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
        for line, fields in islice(numbered_rows(read_text(file)), ROWS_SAMPLED):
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

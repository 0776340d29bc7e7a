"""VisDrone's images: a text file per image, with left, top, width, height, score, category and two flags on a row."""

import re
from itertools import dropwhile
from pathlib import Path

from detector.datasets.findings import Findings
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS
from detector.datasets.parsing.documents import numbered_lines, read_text
from detector.datasets.parsing.raw_labels import DONT_CARE, Box, Contents, Labels, parse_each
from detector.datasets.parsing.values import number

KEYS = ("crowd_boxes",)
CLASS_NAMES = (
    *("pedestrian", "people", "bicycle", "car", "van"),
    *("truck", "tricycle", "awning-tricycle", "bus", "motor"),
)
_CATEGORIES = (DONT_CARE, *CLASS_NAMES, DONT_CARE)  # The benchmark scores neither "ignored regions" nor "others".
_LINES_SAMPLED = 8
_FIELD = re.compile(r'[^\s,;"]+')


def resembles(head: str) -> bool:
    return any(map(_is_row, head.splitlines()[:_LINES_SAMPLED]))


def _is_row(line: str) -> bool:
    try:
        _, _, width, height, *codes = map(float, _FIELD.findall(line))
    except ValueError:
        return False
    return (
        len(codes) == 4
        and max(abs(width), abs(height)) >= 2
        and codes[0] in (0, 1)
        and all(map(float.is_integer, codes))
    )


_FILES = LabelFiles(".txt", resembles)
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    return Contents(_FILES.read(inventory, _parse_file), CLASS_NAMES)


def _parse_file(file: Path, findings: Findings) -> Labels:
    rows = [(line, fields) for line, text in numbered_lines(read_text(file)) if (fields := _FIELD.findall(text))]
    below_title = list(dropwhile(lambda row: sum(field[0].isdigit() for field in row[1]) < 4, rows))
    return Labels(file, parse_each(below_title or rows, _parse_row, file, findings))


def _parse_row(fields: list[str], line: int) -> Box:
    if len(fields) != 8:
        raise ValueError(f"{len(fields)} fields, where VisDrone has 8")
    left, top, width, height, score, category, _, _ = map(number, fields)
    if category not in range(len(_CATEGORIES)):
        raise ValueError(f"the category {category:g} is not one of VisDrone's, which are 0 to {len(_CATEGORIES) - 1}")
    return Box(_CATEGORIES[int(category)], BOX_FORMATS["xywh"].to_corners(left, top, width, height), line, score == 0)

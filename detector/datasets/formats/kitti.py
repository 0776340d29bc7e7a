"""KITTI: a text file per image, with a class name and 14 numbers for each object, and perhaps a score."""

import re
from functools import partial
from pathlib import Path

from detector.datasets.findings import Findings
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS, Conversion
from detector.datasets.parsing.documents import numbered_rows, read_text
from detector.datasets.parsing.raw_labels import Box, Contents, Labels, parse_each
from detector.datasets.parsing.values import class_name, number

KEYS = ("box_format",)
# A word, then numbers. The word has no colon, which it has in the calibration files of the same names.
_ROW = re.compile(r"(?:[^\s\d:#.+-][^\n:]{0,80}?|\d+[A-Za-z_]\S{0,80})(?:[ \t]+[-+.\d][-+.,\deE]*){7}")
_FILES = LabelFiles(".txt", _ROW.match)
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    box_format = inventory.options.box_format or "xyxy"
    images = _FILES.read(inventory, partial(_parse_file, BOX_FORMATS[box_format].to_corners))
    return Contents(images, box_format=box_format)


def _parse_file(to_corners: Conversion, file: Path, findings: Findings) -> Labels:
    return Labels(file, parse_each(numbered_rows(read_text(file)), partial(_parse_row, to_corners), file, findings))


def _parse_row(to_corners: Conversion, fields: list[str], line: int) -> Box:
    if len(fields) not in (15, 16):
        raise ValueError(f"{len(fields)} fields, where KITTI has 15 or 16 and no spaces in a class name")
    # The unused fields are parsed too: a word among them means that the columns have shifted.
    values = [number(field) for field in fields[1:]]
    return Box(class_name(fields[0]), to_corners(*values[3:7]), line)

"""KITTI: a text file per image, with a class name and 14 numbers for each object, and perhaps a score."""

import re
from pathlib import Path

from detector.datasets.findings import Findings
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import numbered_rows, read_text
from detector.datasets.parsing.raw_labels import Box, Contents, Labels, parse_each
from detector.datasets.parsing.values import class_name, number

# A word, then numbers. The word has no colon, which it has in the calibration files of the same names.
_ROW = re.compile(r"(?:[^\s\d:#.+-][^\n:]{0,80}?|\d+[A-Za-z_]\S{0,80})(?:[ \t]+[-+.\d][-+.,\deE]*){7}")
_FILES = LabelFiles(".txt", _ROW.match)
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    return Contents(_FILES.read(inventory, _parse_file))


def _parse_file(file: Path, findings: Findings) -> Labels:
    return Labels(file, parse_each(numbered_rows(read_text(file)), _parse_row, file, findings))


def _parse_row(fields: list[str], line: int) -> Box:
    if len(fields) not in (15, 16):
        raise ValueError(f"{len(fields)} fields, where KITTI has 15 or 16 and no spaces in a class name")
    # The unused fields are parsed too: a word among them means that the columns have shifted.
    left, top, right, bottom = [number(field) for field in fields[1:]][3:7]
    return Box(class_name(fields[0]), (left, top, right, bottom), line)

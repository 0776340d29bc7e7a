"""Ultralytics' NDJSON: a line about the dataset, and then a line for each image, with YOLO's rows as lists."""

import json
import re
from functools import partial
from itertools import dropwhile
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.formats.yolo_names import Names, numbered_names
from detector.datasets.formats.yolo_rows import parse_row
from detector.datasets.layout.index_files import Entry, Index, IndexFiles, read_index_files
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS
from detector.datasets.parsing.documents import read_text
from detector.datasets.parsing.raw_labels import Contents, Labels, parse_each
from detector.datasets.splits import split_named

KEYS = ()
SUFFIXES = (".ndjson", ".jsonl")
_FILES = IndexFiles(SUFFIXES, re.compile(r'"type"\s*:\s*"dataset"|"class_names"\s*:').search)
_SHAPES = ("boxes", "bboxes", "segments", "obb", "pose")  # The first that an image has holds its objects.
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    return read_index_files(inventory, _FILES.find(inventory), partial(_parse_file, inventory), lists_backgrounds=True)


def _parse_file(inventory: Inventory, file: Path, findings: Findings) -> Index:
    # A JSON string may hold the other characters at which `splitlines` breaks.
    lines = [(line, text) for line, text in enumerate(re.split(r"\r\n?|\n", read_text(file)), 1) if text.strip()]
    lines = list(dropwhile(lambda numbered: "{" not in numbered[1], lines))  # a title
    names = _class_names(lines[0][1] if lines else "", file)
    addresses = []

    def parse_image(text: str, line: int) -> Entry:
        try:
            image = json.loads(text)
        except (json.JSONDecodeError, RecursionError):
            raise ValueError("this is not one whole JSON record") from None
        annotations = image.get("annotations") or {}
        shape = next((shape for shape in _SHAPES if annotations.get(shape)), None)
        if shape is None and (others := [key for key, value in annotations.items() if value]):
            raise ValueError(f"its annotations are {others[0]!r:.40}, and none of {', '.join(_SHAPES)}")
        parse = partial(parse_row, names, shape == "pose", BOX_FORMATS["cxcywh"].to_corners)
        boxes = parse_each(((line, row) for row in annotations.get(shape, ())), parse, file, findings)
        if url := image.get("url"):
            addresses.append(url)
        labels = Labels(file, boxes, in_fractions=True, image_name=image["file"].strip(), in_index=True)
        return labels, split_named([str(image.get("split"))])

    entries = parse_each(lines[1:], parse_image, file, findings)
    if addresses and entries and not inventory.images.by_folder:
        raise InputError(
            f"{file} gives a URL for each image, and detector downloads nothing. "
            f"Save the images in {file.parent} under their listed names, such as {entries[0][0].image_name}."
        )
    return entries, {name: id_ for id_, name in names.by_id.items()}


def _class_names(first_line: str, file: Path) -> Names:
    try:
        written = json.loads(first_line)["class_names"]
        return numbered_names(file, written.items() if isinstance(written, dict) else enumerate(written))
    except (json.JSONDecodeError, RecursionError, KeyError, TypeError):
        raise InputError(f'{file} must start with a line that describes the dataset, with "class_names".') from None

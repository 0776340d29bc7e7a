"""YOLO: a text file per image, with a class id and a box or a polygon on each row, in fractions."""

import re
from functools import cache, partial
from pathlib import Path

from detector.datasets.findings import Findings
from detector.datasets.formats.yolo_index import find_index, list_images
from detector.datasets.formats.yolo_names import Names, class_id, find_names, nearest_names
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import numbered_rows, read_text
from detector.datasets.parsing.raw_labels import Box, Contents, Labels, enclosing, parse_each
from detector.datasets.parsing.values import number

MAX_FRACTION = 2  # A box may overhang its image, but not by as much as this.
MAX_UNNAMED_CLASSES = 10_000
_ROW = re.compile(r"^[ \t]*\d+(\.0*)?([eE]\+?\d+)?([ \t,;]+[-+.\d][-+.\deE]*){4}", re.MULTILINE)
_FILES = LabelFiles(".txt", _ROW.search, missing_means_background=True)
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    index = find_index(inventory)
    listing = list_images(index, inventory) if index else None
    if not recognise(inventory):  # The labels are not where YOLO's rule puts them.
        inventory.include(inventory.root)
    all_names = find_names(index, inventory)
    has_keypoints = index is not None and "kpt_shape" in index.settings
    names_for = cache(lambda folder: nearest_names(all_names, folder) if all_names else None)

    def parse_file(file: Path, findings: Findings) -> Labels:
        parse_row = partial(_parse_row, names_for(file.parent), has_keypoints)
        return Labels(file, parse_each(numbered_rows(read_text(file)), parse_row, file, findings), in_fractions=True)

    images = _FILES.read(inventory, parse_file, listing)
    for names in all_names:
        if len(set(names.by_id.values())) < len(names.by_id):
            inventory.findings.warn("Files that give several ids one name, which makes them one class", names.source)
    if all_names:
        return Contents(images, [name for names in all_names for name in names.by_id.values()])
    inventory.findings.notes.append("No data.yaml or classes.txt names the classes, so their ids are their names.")
    highest = max((int(box.name) for image in images for box in image.labels.boxes), default=-1)
    return Contents(images, [str(unnamed) for unnamed in range(highest + 1)])


def _parse_row(names: Names | None, has_keypoints: bool, fields: list[str], line: int) -> Box:
    first, *values = map(number, fields[:5] if has_keypoints else fields)
    if len(values) == 4:
        x, y, width, height = values
        corners = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = enclosing(values)
    else:
        raise ValueError(f"{len(fields)} fields, where a row has a class and 4 numbers, or 3 or more x y pairs")
    if max(values) >= MAX_FRACTION or min(values) <= -MAX_FRACTION:
        raise ValueError(f"{max(values, key=abs):g} looks like pixels, where YOLO has fractions from 0 to 1")
    return Box(_name(class_id(first), names), corners, line)


def _name(id_: int, names: Names | None) -> str:
    if names is None:
        if id_ >= MAX_UNNAMED_CLASSES:
            raise ValueError(f"the class id {id_} is too large to go without a list of names")
        return str(id_)
    if id_ not in names.by_id:
        raise ValueError(f"the class id {id_} is beyond the {len(names.by_id)} names in {names.source}")
    return names.by_id[id_]

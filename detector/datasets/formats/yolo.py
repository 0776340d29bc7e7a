"""YOLO: a text file per image, with a class id and a box or a polygon on each row, in fractions."""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from detector.datasets.findings import Findings
from detector.datasets.formats.yolo_exports import Exports
from detector.datasets.formats.yolo_index import Index, find_indexes, list_images
from detector.datasets.formats.yolo_names import Names, class_id
from detector.datasets.formats.yolo_rows import KEYPOINTS_REMEDY, hold_keypoints
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS, Conversion
from detector.datasets.parsing.documents import numbered_rows, read_text
from detector.datasets.parsing.raw_labels import Box, Contents, LabelledImage, Labels, enclosing, parse_each
from detector.datasets.parsing.values import number

KEYS = ("box_format", "yolo_rows", "yolo_names")
MAX_FRACTION = 2  # A box may overhang its image, but not by as much as this.
MAX_UNNAMED_CLASSES = 10_000
UNUSED_IDS_ALLOWED = 10  # or as many as are used
UNNAMED_NOTE = "No data.yaml or classes.txt names the classes, so their ids are their names."
_LONG_ROW_HINT = f". {KEYPOINTS_REMEDY}"
_ROW = re.compile(r"^[ \t]*\d+(\.0*)?([eE]\+?\d+)?([ \t,;]+[-+.\d][-+.\deE]*){4}", re.MULTILINE)
_FILES = LabelFiles(".txt", _ROW.search, usual_when_missing="background")
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    options = inventory.options
    indexes = find_indexes(inventory)
    listing = list_images(indexes, inventory)
    if not recognise(inventory):  # The labels are not where YOLO's rule puts them.
        inventory.include(inventory.root)
    exports = Exports(indexes, inventory)
    box_format = options.box_format or "cxcywh"

    @cache
    def look_like_keypoints(index_file: Path | None) -> bool:
        return hold_keypoints(exports.text_files[index_file], inventory.findings)

    @cache
    def row_parser(folder: Path) -> Callable[[list[str], int], Box]:
        export = exports.of(folder)
        if options.yolo_rows:
            has_keypoints = options.yolo_rows == "keypoints"
        else:
            has_keypoints = export.has_keypoints or look_like_keypoints(export.index_file)
        return partial(_parse_row, export.names, has_keypoints, BOX_FORMATS[box_format].to_corners)

    def parse_file(file: Path, findings: Findings) -> Labels:
        boxes = parse_each(numbered_rows(read_text(file)), row_parser(file.parent), file, findings)
        return Labels(file, boxes, in_fractions=True)

    images = _FILES.read(inventory, parse_file, listing)
    exports.doubt_joined_names(images)
    names = exports.class_names() or _ids_as_names(images, indexes, inventory)
    return Contents(images, names, box_format, exports.stated_ids())


def _ids_as_names(images: list[LabelledImage], indexes: list[Index], inventory: Inventory) -> list[str]:
    """Every id up to the highest is a class, so one stray id would make thousands."""
    inventory.findings.notes.append(UNNAMED_NOTE)
    used = sorted(map(int, {box.name for image in images for box in image.labels.boxes}))
    count = used[-1] + 1 if used else 0
    declared = str(indexes[0].settings.get("nc")) if indexes else ""
    limit = int(declared) if declared.isdecimal() else len(used) + max(UNUSED_IDS_ALLOWED, len(used))
    if count > limit and inventory.options.keep is None:
        name = str(used[-1])
        where = next(image.labels.where(box) for image in images for box in image.labels.boxes if box.name == name)
        inventory.findings.doubt(
            f"{where}: the class id {name} would make {count:,} classes, of which {len(used):,} have boxes.",
            "Correct it, name the classes in a classes.txt, or list the ids to train on, as in "
            f"'classes=[{','.join(map(str, used[:-1][:UNUSED_IDS_ALLOWED] or used))}]'.",
        )
    return [str(id_) for id_ in range(count)]


def _parse_row(names: Names | None, has_keypoints: bool, to_corners: Conversion, fields: list[str], line: int) -> Box:
    first, *values = map(number, fields[:5] if has_keypoints else fields)
    hint = _LONG_ROW_HINT if len(values) > 5 else ""
    if len(values) == 4:
        corners = to_corners(*values)
    elif len(values) >= 6 and len(values) % 2 == 0:
        corners = enclosing(values)
    else:
        raise ValueError(f"{len(fields)} fields, where a row has a class and 4 numbers, or 3 or more x y pairs{hint}")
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

"""YOLO: a text file per image, with a class id and a box or a polygon on each row, in fractions."""

import re
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from detector.datasets.findings import Findings
from detector.datasets.formats import visdrone
from detector.datasets.formats.yolo_exports import Exports
from detector.datasets.formats.yolo_index import Index, find_indexes, list_images
from detector.datasets.formats.yolo_rows import hold_keypoints, parse_row, read_rows
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.layout.pre_labels import GAP_NAME
from detector.datasets.parsing.box_formats import BOX_FORMATS
from detector.datasets.parsing.raw_labels import Box, Contents, LabelledImage, Labels, parse_each

KEYS = ("box_format", "yolo_rows", "yolo_names")
UNUSED_IDS_ALLOWED = 10  # or as many as are used
UNNAMED_NOTE = "No data.yaml or classes.txt names the classes, so their ids are their names."
_ROW = re.compile(r"^[ \t]*\d+(\.0*)?([eE]\+?\d+)?([ \t,;]+[-+.\d][-+.\deE]*){4}", re.MULTILINE)
_FILES = LabelFiles(
    ".txt", lambda head: _ROW.search(head) and not visdrone.resembles(head), usual_when_missing="background"
)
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
        return partial(parse_row, export.names, has_keypoints, BOX_FORMATS[box_format].to_corners)

    def parse_file(file: Path, findings: Findings) -> Labels:
        boxes = parse_each(read_rows(file), row_parser(file.parent), file, findings)
        return Labels(file, boxes, in_fractions=True)

    images = _FILES.read(inventory, parse_file, listing)
    exports.doubt_joined_names(images)
    names = exports.class_names() or _ids_as_names(images, indexes, inventory)
    ids = exports.stated_ids()
    return Contents(images, [name for name in names if name != GAP_NAME.format(ids.get(name))], box_format, ids)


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

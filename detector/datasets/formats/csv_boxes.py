"""CSV of a box a row: TensorFlow's, RetinaNet's, Open Images' and others, which differ only in their columns."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from operator import itemgetter
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.formats.csv_columns import Layout, find_layout, header_name
from detector.datasets.layout.index_files import Index, IndexFiles, read_index_files
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS
from detector.datasets.parsing.documents import read_head
from detector.datasets.parsing.raw_labels import Box, Contents, Labels, are_fractions, parse_each, stated_size
from detector.datasets.parsing.tables import cell_number, read_cells
from detector.datasets.parsing.values import class_name, flag
from detector.datasets.splits import split_named

KEYS = ("box_format", "crowd_boxes", "stated_sizes")
SUFFIXES = (".csv", ".tsv")
ONLY_CLASS = "object"
_NEEDED = "a header such as filename,class,xmin,ymin,xmax,ymax, and then a box on each row"
_FILES = IndexFiles(SUFFIXES, find_layout)
_BLANKS = frozenset({"", "nan", "na", "n/a", "null", "none", "[]"})
_WHOLE_NUMBER = re.compile(r"^(\d+)[.,]0+$")
_OPEN_IMAGES_NAME = re.compile(r'^"?/[mg]/\w+"?([,;\t])', re.MULTILINE)
_Images = dict[tuple[str, str], Labels]  # by the image's name and its split, as they are written
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    inventory.include(inventory.root)
    files = [file for file in _FILES.find(inventory) if inventory.index or "submission" not in file.stem.lower()]
    contents = read_index_files(inventory, files, partial(_parse_file, inventory))
    formats = {layout.columns.box_format for file in files if (layout := find_layout(read_head(file)))}
    box_format = inventory.options.box_format or (formats.pop() if len(formats) == 1 else None)
    # A table declares no classes, so their order must not depend on which rows come first.
    names = {box.name for image in contents.images for box in image.labels.boxes}
    in_order = sorted(names, key=lambda name: (len(name), name)) if all(map(str.isdecimal, names)) else []
    return contents._replace(box_format=box_format, class_names=in_order)


def _parse_file(inventory: Inventory, file: Path, findings: Findings) -> Index:
    head = read_head(file)
    if (layout := find_layout(head)) is None:
        if not inventory.index and split_named([file.parent.name, file.stem]) == "test":
            findings.notes.append(f"{file} has no boxes, and is left out.")  # A challenge withholds them.
            return [], []
        start = next(iter(head.strip().splitlines()), "")
        raise InputError(f"{file} starts with {start!r:.120}. It needs {_NEEDED}.")
    rows, names_by_code = _rows(file, layout), {}
    if {"imageid", "labelname"} <= set(layout.columns.header):
        # Open Images' tables describe millions of images, of which people fetch a few.
        findings.notes.append(f"Of the images that {file} describes, those that are on disk are used.")
        is_here, at = cache(inventory.images.has), layout.columns.image
        rows = ((line, row) for line, row in rows if len(row) <= at or is_here(row[at].strip()))
        names_by_code = _open_images_names(inventory)
    chosen_format = inventory.options.box_format
    images: _Images = {}
    parse_each(rows, _row_adder(images, file, layout, chosen_format, _namer(names_by_code)), file, findings)

    in_fractions = are_fractions([box for labels in images.values() for box in labels.boxes])
    if in_fractions:
        for labels in images.values():
            labels.in_fractions, labels.size = True, None
    _doubt_columns(layout, in_fractions and not chosen_format, file, findings)
    return [(labels, split_named([split.strip()]) if split else None) for (_, split), labels in images.items()], []


def _row_adder(
    images: _Images, file: Path, layout: Layout, chosen_format: str | None, name_of: Callable[[str], str]
) -> Callable[[list[str], int], None]:
    columns = layout.columns
    to_corners = BOX_FORMATS[chosen_format or columns.box_format].to_corners
    box_cells, number = _box_cells(columns.box), partial(cell_number, separator=layout.separator)
    width = len(columns.header)

    def add_row(row: list[str], line: int) -> None:
        if len(row) > width and "".join(row[width:]).strip():
            raise ValueError(f"{len(row)} cells, where the table has {width} columns")
        row += [""] * (width - len(row))
        if not (image := row[columns.image].strip()):
            raise ValueError("the image's name is missing")
        key = image, "" if columns.split is None else row[columns.split]
        if (labels := images.get(key)) is None:
            size = stated_size(*(row[at] for at in columns.size)) if columns.size else None
            labels = images[key] = Labels(file, [], size=size, image_name=image, in_index=True)
        cells = box_cells(row)
        if cells[0].strip().lower() in _BLANKS and all(cell.strip().lower() in _BLANKS for cell in cells):
            return  # The row lists a background.
        name = ONLY_CLASS if columns.name is None else name_of(row[columns.name])
        # Open Images writes -1 where nobody was asked.
        is_marked = columns.mark is not None and row[columns.mark] != "-1" and flag(row[columns.mark])
        labels.boxes.append(Box(name, to_corners(*map(number, cells)), line, is_marked))

    return add_row


def _rows(file: Path, layout: Layout) -> Iterator[tuple[int, list[str]]]:
    """Without the title and the header, which files that were joined repeat."""
    at, header = layout.columns.image, layout.columns.header
    for line, row in read_cells(file, layout.separator):
        is_header = len(row) > at and "." not in row[at] and header_name(row[at]) == header[at]
        if line >= layout.first_line and not is_header:
            yield line, row


def _box_cells(positions: tuple[int, ...]) -> Callable[[list[str]], list[str]]:
    def from_one_cell(row: list[str]) -> list[str]:
        cells = re.findall(r"[^\s,;()\[\]]+", row[positions[0]]) or [""]
        if len(cells) != 4 and cells[0].lower() not in _BLANKS:
            raise ValueError(f"the box {row[positions[0]]!r:.40} is not four numbers")
        return cells

    return from_one_cell if len(positions) == 1 else itemgetter(*positions)


def _namer(names_by_code: dict[str, str]) -> Callable[[str], str]:
    @cache
    def name_of(cell: str) -> str:
        name = _WHOLE_NUMBER.sub(r"\1", class_name(cell))
        return class_name(names_by_code.get(name, name))

    return name_of


def _open_images_names(inventory: Inventory) -> dict[str, str]:
    """Its classes are codes such as /m/01yrx, which another table puts into words."""
    names: dict[str, str] = {}
    for file in inventory.files(*SUFFIXES):
        if found := _OPEN_IMAGES_NAME.search(read_head(file)):
            rows = read_cells(file, found[1])
            names |= {row[0]: row[1] for _, row in rows if len(row) > 1 and row[1].strip()}
    return names


def _doubt_columns(layout: Layout, are_unexplained_fractions: bool, file: Path, findings: Findings) -> None:
    columns = layout.columns
    if layout.is_guessed:
        findings.doubt(
            f"{file} has no header, and was read as {','.join(columns.header)}. Its rows fit other layouts too.",
            "Add a header that names the columns.",
            may_be_right=True,
        )
    if columns.name is None and (unknown := columns.could_hold_classes):
        findings.doubt(
            f"{file} has no column called class or label, so every box is an '{ONLY_CLASS}'.",
            f"If one of its other columns ({', '.join(unknown)}) holds the classes, call it class.",
            may_be_right=True,
        )
    if are_unexplained_fractions and columns.header[columns.box[0]] in ("x", "bboxx", "boxx", "bbox", "box"):
        findings.doubt(
            f"{file} has boxes in fractions, and does not say whether x and y are a corner or the centre.",
            "Set box_format=xywh for the top left corner, or box_format=cxcywh for the centre.",
        )

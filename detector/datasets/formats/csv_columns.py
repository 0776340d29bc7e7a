"""Which column of a CSV file holds what: by its header, or else by the layouts of tools that write none."""

import csv
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from detector.core.images import IMAGE_SUFFIXES
from detector.datasets.parsing.tables import SEPARATORS, numbered_cells

ROWS_SAMPLED = 30

# Names are compared in lower case, without punctuation. The first that a header has is taken.
_IMAGE = """filename imagefilename imagepath filepath imagefile imagename imgpath imgfile imgname fname path file image
    img imageid imgid"""
_PERHAPS_IMAGE = "frame name id"
_CLASS = """classname class labelname label categoryname category classes labels annotationtag objectclass objectname
    species name classid labelid categoryid cls tag object type"""
# Where a table has the box's size by name, a plain width and height are the image's.
_SIZES = ("bboxwidth bboxheight", "boxwidth boxheight", "bboxw bboxh", "boxw boxh", "w h", "width height")
_CENTRES = ("xcenter ycenter", "xcentre ycentre", "centerx centery", "centrex centrey", "cx cy", "xc yc")
_BOXES = {
    "xyxy": (
        *("xmin ymin xmax ymax", "minx miny maxx maxy", "x1 y1 x2 y2", "x0 y0 x1 y1", "xtl ytl xbr ybr"),
        *("left top right bottom", "upperleftcornerx upperleftcornery lowerrightcornerx lowerrightcornery"),
    ),
    "cxcywh": tuple(f"{centre} {size}" for centre in _CENTRES for size in _SIZES),
    "xywh": tuple(f"{corner} {size}" for corner in ("xmin ymin", "left top", "x1 y1", "x y") for size in _SIZES),
}
_WHOLE_BOXES = {"bbox": "xywh", "box": "xywh", "boundingbox": "xywh", "bounds": "xyxy"}  # four numbers in one cell
_IMAGE_SIZES = ("imageheight imagewidth", "imgheight imgwidth", "imgh imgw", "height width", "h w")
_MARKS = "isgroupof iscrowd difficult"
_SPLIT = "split subset set"
_NO_CLASS = re.compile(r"(unnamed\d+|index|source|confidence|conf|score|area|k?fold|depth|id|)")
# Oriented boxes, Open Images' masks, and the label mistakes that `check` lists.
_OTHER_TABLES = ("x3", "angle", "maskpath", "mistake")

# A dash is a column that is not used.
_WITHOUT_HEADER = (
    "file xmin ymin xmax ymax class",  # RetinaNet
    "file class xmin ymin xmax ymax",
    "file width height class xmin ymin xmax ymax",  # TensorFlow
    "file xmin ymin xmax ymax class width height",  # SKU-110K
    "class left top w h file width height",  # makesense.ai
    "set file class xmin ymin - - xmax ymax - -",  # Google's AutoML
    "file class xmin ymin - - xmax ymax - -",
    "file xmin ymin xmax ymax",
)
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")


class Columns(NamedTuple):
    """Positions in a row."""

    image: int
    box: tuple[int, ...]  # four columns, or one that holds four numbers
    box_format: str
    name: int | None
    size: tuple[int, ...]  # the image's height and width, if they are given
    mark: int | None  # says that a box is a crowd
    split: int | None
    header: list[str]  # as compared

    @property
    def could_hold_classes(self) -> list[str]:
        """The names of the columns that are not understood."""
        known = {self.image, *self.box, self.name, *self.size, self.mark, self.split}
        return [name for at, name in enumerate(self.header) if at not in known and not _NO_CLASS.fullmatch(name)]


class Layout(NamedTuple):
    separator: str
    columns: Columns
    first_line: int  # of the boxes
    is_guessed: bool = False  # there is no header, and the rows fit several layouts


def find_layout(head: str) -> Layout | None:
    """From the start of a file, or None if it is no table of boxes."""
    for separator in SEPARATORS:
        with suppress(csv.Error):
            rows = list(islice(numbered_cells(head, separator), ROWS_SAMPLED))
            for position, (line, row) in enumerate(rows):
                below = rows[position + 1][1] if position + 1 < len(rows) else []
                if columns := _columns(list(map(header_name, row)), below):
                    return Layout(separator, columns, line + 1)
                if any(map(_names_an_image, row)) and len(row) > 4:
                    # Boxes under a header that we do not understand could be anything.
                    has_header = position and sum(map(bool, rows[position - 1][1])) > 4
                    if not has_header and (layout := _without_header(rows[position:], separator)):
                        return layout
                    break
    return None


def header_name(cell: str) -> str:
    return re.sub(r"[\W_]|\((px|pixels)\)", "", cell.lower())


def _columns(header: list[str], first_row: Sequence[str] = ()) -> Columns | None:
    unused = {name: at for at, name in reversed(list(enumerate(header)))}

    def take_all(choices: Iterable[str], prefix: str = "") -> tuple[int, ...]:
        for choice in choices:
            if all(prefix + name in unused for name in choice.split()):
                return tuple(unused.pop(prefix + name) for name in choice.split())
        return ()

    def take(names: str) -> int | None:
        return next(iter(take_all(names.split())), None)

    showing_images = " ".join(name for name, cell in zip(header, first_row, strict=False) if _names_an_image(cell))
    ways = [(form, choices, prefix) for prefix in ("bbox", "box", "roi", "") for form, choices in _BOXES.items()]
    ways += [(form, (name,), "") for name, form in _WHOLE_BOXES.items()]
    for box_format, choices, prefix in ways:
        if box := take_all(choices, prefix):
            image = take(f"{_IMAGE} {showing_images} {_PERHAPS_IMAGE}")
            if image is None or not unused.keys().isdisjoint(_OTHER_TABLES):
                return None
            return Columns(
                image, box, box_format, take(_CLASS), take_all(_IMAGE_SIZES), take(_MARKS), take(_SPLIT), header
            )
    return None


def _without_header(rows: list[tuple[int, list[str]]], separator: str) -> Layout | None:
    """The layout that fits the most rows. Where classes are numbers, only the order of the corners can tell."""
    cells = [[cell.strip() for cell in row] for _, row in rows]
    scores = {}
    for layout in _WITHOUT_HEADER:
        fitting = [dict(zip(layout.split(), row, strict=False)) for row in cells if _fits(row, layout.split())]
        scores[layout] = len(fitting), sum(map(_has_corners_in_order, fitting))
    best = [layout for layout, score in scores.items() if score[0] and score == max(scores.values())]
    columns = _columns(best[0].split()) if best else None
    return Layout(separator, columns, rows[0][0], is_guessed=len(best) > 1) if columns else None


def _has_corners_in_order(row: dict[str, str]) -> bool:
    if "xmax" not in row:
        return True
    x1, y1, x2, y2 = (float(row[name].replace(",", ".")) for name in ("xmin", "ymin", "xmax", "ymax"))
    return x1 < x2 and y1 < y2


def _fits(row: list[str], names: list[str]) -> bool:
    if len(row) < len(names) or any(row[len(names) :]):
        return False
    return all(
        _names_an_image(cell) if name == "file" else name in ("class", "set", "-") or _is_number(cell)
        for name, cell in zip(names, row, strict=False)
    )


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def _names_an_image(cell: str) -> bool:
    return cell[cell.rfind(".") :].strip().lower() in IMAGE_SUFFIXES

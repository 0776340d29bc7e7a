"""LabelMe: a JSON file of shapes per image."""

import math
import re
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import read_json
from detector.datasets.parsing.raw_labels import Box, Contents, Labels, NoAreaError, enclosing, parse_each, stated_size
from detector.datasets.parsing.values import class_name, flag, number

KEYS = ("crowd_boxes", "stated_sizes")
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_FILES = LabelFiles(".json", re.compile(r'"(shapes|imagePath|imageData)"\s*:').search, name_their_image=True)
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    return Contents(_FILES.read(inventory, _parse_file))


def _parse_file(file: Path, findings: Findings) -> Labels:
    content = read_json(file)
    if not isinstance(content, dict) or not isinstance(content.get("shapes"), list):
        raise InputError(f'{file} has no list of "shapes", which a LabelMe file needs.')
    objects: dict[object, Box] = {}
    for key, box in parse_each(enumerate(content["shapes"], 1), _parse_shape, file, findings, "shape"):
        first = objects.get(key)
        objects[key] = first._replace(corners=enclosing(first.corners + box.corners)) if first else box
    return Labels(
        file,
        list(objects.values()),
        unit="shape",
        size=stated_size(content.get("imageHeight"), content.get("imageWidth")),
        image_name=str(content.get("imagePath", "")),
    )


def _parse_shape(shape: dict, place: int) -> tuple[object, Box]:
    """The shape's box, and a key that it shares with the other polygons of a partly hidden object."""
    kind = str(shape.get("shape_type") or "polygon").lower()
    if kind in _WITHOUT_AREA:
        raise NoAreaError(kind)
    points = [(number(x), number(y)) for x, y in shape["points"]]
    if kind == "circle":
        (x, y), rim = points
        radius = math.dist((x, y), rim)
        points = [(x - radius, y - radius), (x + radius, y + radius)]
    corners = enclosing([coordinate for point in points for coordinate in point])
    box = Box(class_name(shape["label"]), corners, place, flag(shape.get("difficult")))
    group = shape.get("group_id")
    return (box.name, str(group)) if kind == "polygon" and group is not None else place, box

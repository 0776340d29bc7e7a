"""Pascal VOC: an XML file per image.

Coordinates are taken as written. The original counts from 1, but the tools that write it today count from 0.
"""

import re
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS, Conversion
from detector.datasets.parsing.documents import line_of, read_xml
from detector.datasets.parsing.raw_labels import Box, Contents, Corners, Labels, enclosing, parse_each, stated_size
from detector.datasets.parsing.shapes import around_rectangle
from detector.datasets.parsing.values import class_name, flag, number

KEYS = ("box_format", "crowd_boxes", "stated_sizes")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FILES = LabelFiles(".xml", re.compile(r"<(\w+:)?annotation[\s>/]", re.IGNORECASE).search, name_their_image=True)
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    box_format = inventory.options.box_format or "xyxy"
    images = _FILES.read(inventory, partial(_parse_file, BOX_FORMATS[box_format].to_corners))
    return Contents(images, box_format=box_format)


def _parse_file(to_corners: Conversion, file: Path, findings: Findings) -> Labels:
    root = read_xml(file)
    if root.tag != "annotation":
        raise InputError(f"{file} starts with <{root.tag}>, where Pascal VOC has <annotation>.")
    objects = ((line_of(element), element) for element in root.iter("object") if element.findtext("deleted") != "1")
    return Labels(
        file,
        parse_each(objects, partial(_parse_object, to_corners), file, findings),
        size=stated_size(root.findtext("size/height"), root.findtext("size/width")),
        image_name=root.findtext("filename", "").strip(),
    )


def _parse_object(to_corners: Conversion, element: Element, line: int) -> Box:
    """Only the object's own children count: a <part> has a name and a box as well."""
    corners = _corners(element, to_corners)
    return Box(class_name(element.findtext("name")), corners, line, flag(element.findtext("difficult")))


def _corners(element: Element, to_corners: Conversion) -> Corners:
    def numbers(outline: Element, tags: tuple[str, ...]) -> list[float]:
        written = {child.tag: child.text or "" for child in outline}
        return [number(written[tag]) for tag in tags]

    boxes = element.findall("bndbox")
    if len(boxes) == 1:
        return to_corners(*numbers(boxes[0], _CORNERS))
    if not boxes and (polygons := element.findall("polygon")):
        # Roboflow writes <x1><y1><x2>..., and LabelMe <pt><x><y></pt>.
        parts = [part for polygon in polygons for part in polygon.iter()]
        xs, ys = ([number(part.text) for part in parts if re.fullmatch(rf"{axis}\d*", part.tag)] for axis in "xy")
        if len(xs) != len(ys):
            raise ValueError("its points are not pairs of x and y")
        return enclosing([value for point in zip(xs, ys, strict=True) for value in point])
    if not boxes and (rotated := element.find("robndbox")) is not None:
        return around_rectangle(*numbers(rotated, ("cx", "cy", "w", "h", "angle")))
    raise ValueError(f"the object has {len(boxes)} <bndbox> elements, and needs one, or a <polygon>")

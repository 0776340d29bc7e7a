"""Apple's Create ML: a JSON list of images, with each box's centre and size in pixels.

Roboflow writes one file for each split, and LabelImg a list of one for each image.
"""

import re
from functools import partial
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.file_per_image import LabelFiles
from detector.datasets.layout.index_files import Entry, Index, IndexFiles, read_index_files
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.box_formats import BOX_FORMATS, Conversion
from detector.datasets.parsing.documents import read_json
from detector.datasets.parsing.raw_labels import Box, Contents, Labels, parse_each
from detector.datasets.parsing.values import class_name, number

KEYS = ("box_format",)
_UNIT = "image"
_IMAGE_KEYS = ("image", "imagefilename", "image_filename", "imagename", "filename", "path")
_WITH_BOX = re.compile(r'\s*\[(?=.*"label"\s*:).*"coordinates"\s*:\s*\{', re.DOTALL)
_STARTS_EMPTY = re.compile(r'\s*\[\s*\{(?=[^{}]*"image\w*"\s*:)[^{}]*"annotations?"\s*:\s*\[\s*\]')


def _resembles(head: str) -> bool:
    return bool(_WITH_BOX.match(head) or _STARTS_EMPTY.match(head))


_INDEX_FILES = IndexFiles((".json",), _resembles)
_FILES_PER_IMAGE = LabelFiles(".json", _resembles, name_their_image=True)


def recognise(inventory: Inventory) -> Path | None:
    return _INDEX_FILES.recognise(inventory) or _FILES_PER_IMAGE.recognise(inventory)


def read(inventory: Inventory) -> Contents:
    box_format = inventory.options.box_format or "cxcywh"
    to_corners = BOX_FORMATS[box_format].to_corners
    files = _INDEX_FILES.find(inventory)
    # LabelImg's file of an image that has since been deleted would pass for an index.
    named_after_images = [file for file in inventory.files(".json") if inventory.images.has(file.stem)]
    if not inventory.index and len(named_after_images) > len(files):
        return Contents(_FILES_PER_IMAGE.read(inventory, partial(_parse_own_file, to_corners)), box_format=box_format)
    return read_index_files(inventory, files, partial(_parse_file, to_corners))._replace(box_format=box_format)


def _parse_own_file(to_corners: Conversion, file: Path, findings: Findings) -> Labels:
    entries, _ = _parse_file(to_corners, file, findings)
    if len(entries) > 1:
        raise InputError(f"{file} is named after one image, but lists {len(entries):,}. Point data= at it to use it.")
    labels = entries[0][0] if entries else Labels(file)
    labels.in_index = False
    return labels


def _parse_file(to_corners: Conversion, file: Path, findings: Findings) -> Index:
    images = read_json(file)
    if not isinstance(images, list):
        raise InputError(f"{file} is not a list of images, which a Create ML file is.")

    def parse_box(annotation: dict, place: int) -> Box:
        values = (number(annotation["coordinates"][key]) for key in ("x", "y", "width", "height"))
        return Box(class_name(annotation["label"]), to_corners(*values), place)

    def parse_image(written: dict, place: int) -> Entry:
        image = {key.lower(): value for key, value in written.items()}
        name = image[next((key for key in _IMAGE_KEYS if key in image), "image")].strip()
        annotations = image["annotation" if "annotation" in image else "annotations"] or []
        boxes = parse_each(((place, annotation) for annotation in annotations), parse_box, file, findings, _UNIT)
        return Labels(file, boxes, _UNIT, image_name=name, in_index=True), None

    return parse_each(enumerate(images, 1), parse_image, file, findings, _UNIT), []

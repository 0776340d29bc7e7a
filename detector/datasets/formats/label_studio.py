"""Label Studio's JSON and JSON-MIN exports: a list of tasks, with regions in percent of the image."""

import base64
import math
import re
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from detector.core.errors import InputError
from detector.core.images import IMAGE_SUFFIXES
from detector.datasets.findings import Findings
from detector.datasets.layout.index_files import Entry, Index, IndexFiles, read_index_files
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import read_json
from detector.datasets.parsing.raw_labels import (
    DONT_CARE,
    Box,
    Contents,
    Corners,
    Labels,
    NoAreaError,
    enclosing,
    parse_each,
    stated_size,
)
from detector.datasets.parsing.shapes import around_ellipse, around_rectangle
from detector.datasets.parsing.values import class_name, number
from detector.datasets.splits import split_named

KEYS = ()
_UNIT = "task"
_OWN_KEYS = r"result|predictions|drafts|annotation_id|original_width|(rectangle|polygon)labels"
_FILES = IndexFiles((".json",), re.compile(rf'\s*\[.*"({_OWN_KEYS})"\s*:', re.DOTALL).match)
_SERVED_FILE = re.compile(r"\?(?:d|filepath)=([^&]*)")
_CLOUD_FILE = re.compile(r"\?fileuri=([^&]*)")  # its value is the file's own address, in Base64
_UPLOAD_FOLDER = re.compile(r"^/?(data/)?upload/(\d+/)?")
recognise = _FILES.recognise


class _Answer(NamedTuple):
    """What one annotator, or one model, marked on an image."""

    regions: list[dict]
    rank: tuple[bool, str]  # The ground truth comes before the others, and then the latest.


def read(inventory: Inventory) -> Contents:
    """Predictions count only where nobody has annotated anything, so that they never pass for corrected labels."""
    files = _FILES.find(inventory)
    contents = read_index_files(inventory, files, partial(_parse_file, _annotations), lists_backgrounds=True)
    if not contents.images and not inventory.findings.errors:
        contents = read_index_files(inventory, files, partial(_parse_file, _predictions), lists_backgrounds=True)
        if contents.images:
            inventory.findings.notes.append(f"{files[0]} has no annotations, so a model's predictions are the labels.")
    return contents


def _parse_file(answers_to: Callable[[dict], Iterator[_Answer]], file: Path, findings: Findings) -> Index:
    tasks = read_json(file)
    if not isinstance(tasks, list):
        raise InputError(f"{file} is not a list of tasks, which a Label Studio export is.")
    chosen: dict[str, tuple[int, dict, _Answer]] = {}  # JSON-MIN repeats a task for each annotator.

    def add_task(task: dict, place: int) -> None:
        data = task["data"] if isinstance(task.get("data"), dict) else task
        for answer in answers_to(task):
            rival = chosen.get(address := _image_address(data))
            if rival:
                findings.warn("Images annotated more than once, the ground truth or else the latest used", address)
            if not rival or answer.rank >= rival[2].rank:
                chosen[address] = place, data, answer

    def parse_entry(address: str, place: int) -> Entry:
        _, data, answer = chosen[address]
        regions = parse_each(((place, region) for region in answer.regions), _parse_region, file, findings, _UNIT)
        labels = Labels(file, [], _UNIT, in_fractions=True, image_name=_path_in(address), in_index=True)
        # With separate tags for the shape and for its class, each region is listed once for each.
        named = {corners for corners, names in regions if names}
        labels.boxes = [Box(name, corners, place) for corners, names in regions for name in names]
        for corners in dict.fromkeys(corners for corners, _ in regions if corners not in named):
            labels.boxes.append(Box(DONT_CARE, corners, place))
            findings.warn("Regions without a class, taken as ignore regions", labels.where(labels.boxes[-1]))
        return labels, split_named([str(data.get("split"))])

    parse_each(enumerate(tasks, 1), add_task, file, findings, _UNIT)
    addresses = ((place, address) for address, (place, _, _) in chosen.items())
    return parse_each(addresses, parse_entry, file, findings, _UNIT), []


def _annotations(task: dict) -> Iterator[_Answer]:
    if isinstance(task.get("data"), dict):
        for annotation in task.get("annotations") or task.get("completions") or []:
            if not annotation.get("was_cancelled") and not annotation.get("skipped"):
                yield _Answer(_regions(annotation), _rank(annotation))
    elif "predictions" not in task and task.get("annotation_id", True) not in (None, ""):
        # JSON-MIN has a list of regions under each tag's name.
        lists = (value for value in task.values() if isinstance(value, list))
        yield _Answer([region for each in lists for region in each if _is_region(region)], _rank(task))


def _predictions(task: dict) -> Iterator[_Answer]:
    for prediction in task.get("predictions") or []:
        if isinstance(prediction, dict):  # An export may give only their ids.
            yield _Answer(_regions(prediction), _rank(prediction))


def _rank(answer: dict) -> tuple[bool, str]:
    return bool(answer.get("ground_truth")), str(answer.get("updated_at") or answer.get("created_at") or "")


def _regions(answer: dict) -> list[dict]:
    """In JSON-MIN's form, which has the image's size among each region's values."""
    return [result | result["value"] for result in answer["result"] or [] if _is_region(result.get("value"))]


def _is_region(value: object) -> bool:
    """Unlike a choice or a text about the whole image."""
    return isinstance(value, dict) and not value.keys().isdisjoint(("x", "y", "points", "rle", "vertices"))


def _parse_region(region: dict, place: int) -> tuple[Corners, list[str]]:
    names = next((names for key, names in region.items() if key.endswith("labels")), None) or []
    return _corners(region), list(map(class_name, [names] if isinstance(names, str) else names))


def _corners(region: dict) -> Corners:
    """In fractions. A shape is rotated in pixels, so its box depends on the image's proportions."""
    if "rle" in region or "vertices" in region:
        raise ValueError("brush masks and vectors are not read from this format; export the project as COCO")
    if "points" in region:
        return enclosing([number(value) / 100 for point in region["points"] for value in point])
    is_ellipse = "radiusX" in region
    if not is_ellipse and "height" not in region:
        raise NoAreaError("keypoint")
    angle = math.radians(number(region.get("rotation") or 0))
    size = stated_size(region.get("original_height"), region.get("original_width"))
    if angle and not size:
        raise ValueError("a rotated region needs its original_width and original_height")
    image_height, image_width = size or (1, 1)
    x, width = (number(region[key]) * image_width / 100 for key in ("x", "radiusX" if is_ellipse else "width"))
    y, height = (number(region[key]) * image_height / 100 for key in ("y", "radiusY" if is_ellipse else "height"))
    if is_ellipse:
        left, top, right, bottom = around_ellipse(x, y, width, height, angle)
    else:  # A rectangle turns about its first corner.
        cos, sin = math.cos(angle), math.sin(angle)
        x, y = x + (width * cos - height * sin) / 2, y + (width * sin + height * cos) / 2
        left, top, right, bottom = around_rectangle(x, y, width, height, angle)
    return left / image_width, top / image_height, right / image_width, bottom / image_height


def _image_address(data: dict) -> str:
    """The project chooses the key, and nearly always chooses `image`."""
    if isinstance(data.get("image"), str):
        return data["image"]
    for value in data.values():
        if isinstance(value, str) and Path(_path_in(value)).suffix.lower() in IMAGE_SUFFIXES:
            return value
    raise ValueError("its data names no image")


def _path_in(address: str) -> str:
    """The part of an image's address on the server that may also be true on disk."""
    if in_cloud := _CLOUD_FILE.search(address):
        written = unquote(in_cloud[1])
        address = written if "://" in written else base64.urlsafe_b64decode(written + "==").decode()
    if served := _SERVED_FILE.search(address):
        address = unquote(served[1])
    elif "://" in address:
        url = urlsplit(address)
        address = unquote(url.path if url.scheme == "file" else url.path.lstrip("/"))
    return _UPLOAD_FOLDER.sub("", address)

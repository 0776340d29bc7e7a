"""CVAT's own XML: one file for all of a task's images, or for the tracks through a video's frames."""

import math
import re
from pathlib import Path
from xml.etree.ElementTree import Element

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.index_files import Entry, Index, IndexFiles, read_index_files
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import line_of, read_xml
from detector.datasets.parsing.raw_labels import (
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
from detector.datasets.parsing.values import class_name, flag, number
from detector.datasets.splits import split_named

KEYS = ("crowd_boxes", "stated_sizes")
_FILES = IndexFiles((".xml",), re.compile(r"<(\w+:)?annotations[\s>]", re.IGNORECASE).search)
_WITHOUT_AREA = ("tag", "points", "polyline", "skeleton", "cuboid")
_IGNORE_ATTRIBUTES = ("difficult", "iscrowd", "is_crowd")
recognise = _FILES.recognise


def read(inventory: Inventory) -> Contents:
    return read_index_files(inventory, _FILES.find(inventory), _parse_file)


def _parse_file(file: Path, findings: Findings) -> Index:
    root = read_xml(file)
    if root.tag != "annotations":
        raise InputError(f"{file} is not a CVAT export. For Pascal VOC, point data= at the dataset's folder.")

    elements = [*root.iterfind("image"), *_frames_of_tracks(root, file)]
    has_subsets = len({image.get("subset", "") for image in elements}) > 1

    def parse_image(image: Element, line: int) -> Entry:
        boxes = parse_each(((line_of(shape), shape) for shape in image), _parse_shape, file, findings)
        size = stated_size(image.get("height"), image.get("width"))
        name, subset = image.attrib["name"], image.get("subset") or "default"
        path = (
            f"images/{subset}/{name}" if has_subsets else name
        )  # Each subset has its own folder, and may reuse names.
        return Labels(file, boxes, size=size, image_name=path, in_index=True), split_named([subset])

    images = ((line_of(image), image) for image in elements)
    declared = (
        (line_of(label), label.findtext("name"))
        for label in root.iterfind("meta//labels/label")
        if label.findtext("type") not in _WITHOUT_AREA
    )
    names = parse_each(declared, lambda name, line: class_name(name), file, findings)
    return parse_each(images, parse_image, file, findings), names


def _frames_of_tracks(root: Element, file: Path) -> list[Element]:
    """The videos' shapes, regrouped as <image> elements under the names that CVAT gives their frames.

    In a project, each task is a video of its own size, and frames are counted from 0 again in each subset.
    """
    tasks = {task.findtext("id"): task for task in root.iterfind("meta//tasks/task")}
    frames: dict[tuple[str, str], Element] = {}
    for track in root.iterfind("track"):
        about = _about_video(track, tasks.get(track.get("task_id")), root)
        for shape in track:
            if shape.tag == "track":  # one of a skeleton's points
                continue
            name = f"frame_{shape.get('frame', ''):0>6}"
            frame = frames.setdefault((about["subset"], name), Element("image", track.attrib | about | {"name": name}))
            if shape.get("outside") == "1":
                continue
            if frame.get("task_id") != track.get("task_id"):
                if len(frame):
                    raise InputError(
                        f"{file}, line {line_of(shape)}: two tasks of one subset both have a {name}. "
                        "Export the project as 'CVAT for images', or each task into a folder of its own."
                    )
                frame.attrib |= track.attrib | about  # The last task's tracks ended on this one's first frame.
            shape.set("label", track.get("label", ""))
            frame.append(shape)
    return list(frames.values())


def _about_video(track: Element, task: Element | None, root: Element) -> dict[str, str]:
    """The subset, height and width of the video that a track runs through."""
    sizes = root.findall("meta//original_size") if task is None else task.findall("original_size")
    size = {side: sizes[0].findtext(side, "") for side in ("height", "width")} if len(sizes) == 1 else {}
    return size | {"subset": track.get("subset") or ("" if task is None else task.findtext("subset", ""))}


def _parse_shape(shape: Element, line: int) -> Box:
    if shape.tag in _WITHOUT_AREA:
        raise NoAreaError(shape.tag)
    marks = (mark.text for mark in shape.iterfind("attribute") if mark.get("name", "").lower() in _IGNORE_ATTRIBUTES)
    return Box(class_name(shape.get("label")), _corners(shape), line, any(map(flag, marks)))


def _corners(shape: Element) -> Corners:
    def numbers(*names: str) -> list[float]:
        return [number(shape.attrib[name]) for name in names]

    angle = math.radians(number(shape.get("rotation", 0)))
    match shape.tag:
        case "box":
            x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
            return around_rectangle((x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, angle)
        case "ellipse":
            x, y, radius_x, radius_y = numbers("cx", "cy", "rx", "ry")
            return around_ellipse(x, y, radius_x, radius_y, angle)
        case "mask":
            left, top, width, height = numbers("left", "top", "width", "height")
            return left, top, left + width, top + height
        case "polygon":
            return enclosing([number(value) for value in re.split("[,;]", shape.attrib["points"])])
        case _:
            raise ValueError(f"<{shape.tag}> is not one of CVAT's shapes")

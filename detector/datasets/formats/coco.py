"""COCO: a JSON file of images, categories and annotations for each split."""

import math
import mmap
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from detector.core.boxes import areas, to_xywh
from detector.core.errors import InputError
from detector.datasets.dataset import EVERY_CLASS, Sample
from detector.datasets.findings import Findings
from detector.datasets.layout.index_files import Index, read_index_files, with_namesakes
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import read_head, read_json
from detector.datasets.parsing.raw_labels import (
    DONT_CARE,
    Box,
    Contents,
    Corners,
    Labels,
    enclosing,
    parse_each,
    stated_size,
)
from detector.datasets.parsing.values import class_name, flag, number
from detector.datasets.splits import split_named

_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_FIRST_KEYS = re.compile(r'\s*\{.*"(info|licenses|images|annotations|categories)"', re.DOTALL)
_UNIT = "annotation"


def recognise(inventory: Inventory) -> Path | None:
    return next(filter(_resembles_coco, inventory.files(".json")), None)


def read(inventory: Inventory) -> Contents:
    if inventory.index:
        return read_index_files(inventory, [inventory.index], _parse_file)
    candidates = inventory.files(".json")
    for_detection = [file for file in candidates if not file.name.lower().startswith(_OTHER_TASKS)]
    files = list(filter(_resembles_coco, for_detection)) or list(filter(_resembles_coco, candidates))
    return read_index_files(inventory, with_namesakes(files, candidates), _parse_file)


def to_coco(splits: Mapping[str, Sequence[Sample]], class_names: Sequence[str]) -> dict[str, list[dict]]:
    """One COCO file's content. Regions that hold for every class get a category of their own, the last."""
    images: list[dict] = []
    annotations: list[dict] = []
    for split, samples in splits.items():
        for sample in samples:
            image = {"id": len(images) + 1, "file_name": str(sample.path), "split": split}
            images.append(image | {"height": sample.height, "width": sample.width})
            sizes = areas(sample.boxes) if sample.areas is None else sample.areas
            columns = (sample.class_ids, to_xywh(sample.boxes), sizes, sample.ignored)
            for class_id, bbox, area, ignored in zip(*(column.tolist() for column in columns), strict=True):
                annotations.append(
                    {
                        "id": len(annotations) + 1,
                        "image_id": image["id"],
                        "category_id": (len(class_names) if class_id == EVERY_CLASS else class_id) + 1,
                        "bbox": [round(value, 3) for value in bbox],
                        "area": round(area, 3),
                        "iscrowd": int(ignored),
                    }
                )
    has_regions = any(annotation["category_id"] > len(class_names) for annotation in annotations)
    names = [*class_names, DONT_CARE] if has_regions else class_names
    categories = [{"id": index, "name": name} for index, name in enumerate(names, 1)]
    return {"categories": categories, "images": images, "annotations": annotations}


def _resembles_coco(file: Path) -> bool:
    """The keys come in any order, so the telling ones may be far into the file."""
    head = read_head(file)
    if not _FIRST_KEYS.match(head):
        return False
    if '"file_name"' in head or '"image_id"' in head:
        return True
    with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return content.find(b'"images"') >= 0 and content.find(b'"annotations"') >= 0


def _compact(record: dict) -> dict | tuple:
    """Shrink each annotation as it is parsed: together they would take gigabytes, mostly in polygons."""
    if "image_id" not in record or "category_id" not in record:
        return record
    bbox = record.get("bbox")
    polygons = None if bbox else record.get("segmentation")
    is_crowd = record.get("iscrowd") or record.get("ignore")
    return record["image_id"], record["category_id"], bbox, polygons, is_crowd, record.get("area")


def _parse_file(file: Path, findings: Findings) -> Index:
    content = read_json(file, _compact)
    is_unlabelled = isinstance(content, dict) and "images" in content and not content.get("annotations")
    if is_unlabelled and split_named([file.parent.name, file.stem]) == "test":
        findings.notes.append(f"{file} has no annotations, and is left out.")  # A challenge withholds them.
        return [], []
    for key in ("images", "categories", "annotations"):
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise InputError(f'{file} has no list of "{key}", which a COCO file needs.')

    names: dict[int | str, str] = {}
    images: dict[int | str, tuple[Labels, str | None]] = {}

    def add_category(category: dict, place: int) -> dict:
        name = class_name(category["name"])
        if names.setdefault(_id(category["id"]), name) != name:
            raise ValueError(f"the id {category['id']} is already that of another category")
        return category

    def add_image(image: dict, place: int) -> None:
        name = image["file_name"].strip()
        labels = Labels(file, [], _UNIT, stated_size(image.get("height"), image.get("width")), image_name=name)
        split = split_named([image["split"]]) if isinstance(image.get("split"), str) else None
        if images.setdefault(_id(image["id"]), (labels, split))[0].image_name != name:
            raise ValueError(f"the id {image['id']} is already that of another image")

    def add_annotation(annotation: Any, place: int) -> None:
        if not isinstance(annotation, tuple):
            raise ValueError("it needs an image_id and a category_id")
        image_id, category_id, bbox, polygons, is_crowd, area = annotation
        if (name := names.get(_id(category_id))) is None:
            raise ValueError(f"the category_id {category_id!r:.40} is not among the categories")
        if (image := images.get(_id(image_id))) is None:
            findings.warn("Annotations of images that are not listed, left out", f"{file}, {_UNIT} {place}")
            return
        ignored = flag(is_crowd) if is_crowd else False
        image[0].boxes.append(Box(name, _corners(bbox, polygons), place, ignored, number(area) if area else math.nan))

    categories = parse_each(enumerate(content["categories"], 1), add_category, file, findings, "category")
    parse_each(enumerate(content["images"], 1), add_image, file, findings, "image")
    parse_each(enumerate(_drained(content["annotations"]), 1), add_annotation, file, findings, _UNIT)

    # Roboflow adds a parent above the real categories. If it has boxes after all, they bring it back.
    parents = {str(category.get("supercategory")) for category in categories}
    real = [
        _id(category["id"])
        for category in categories
        if category.get("supercategory") != "none" or str(category["name"]) not in parents
    ]
    in_order = sorted(real) if all(isinstance(key, int) for key in real) else real
    return list(images.values()), [names[key] for key in in_order]


def _drained(records: list) -> Iterator:
    """Let go of each record once it is read, so that its memory can hold the box made from it."""
    records.reverse()
    while records:
        yield records.pop()


def _id(value: Any) -> int | str:
    """7, 7.0 and "7" are one id."""
    if type(value) is int:
        return value
    text = str(value).strip()
    whole = re.fullmatch(r"(0|-?[1-9]\d*)(\.0*)?", text)
    return int(whole[1]) if whole else text


def _corners(bbox: Any, polygons: Any) -> Corners:
    if not bbox and polygons and isinstance(polygons, list):
        return enclosing([number(value) for polygon in polygons for value in polygon])
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError("its bbox must be four numbers: left, top, width and height")
    left, top, width, height = map(number, bbox)
    return left, top, left + width, top + height

"""COCO: a JSON file of images, categories and annotations for each split."""

import math
import mmap
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

from detector.core.errors import InputError
from detector.datasets.coco_json import UNLABELLED_KEY
from detector.datasets.findings import FEWEST_FOR_MOST, Findings, is_most
from detector.datasets.formats.coco_masks import around_segmentation
from detector.datasets.layout.index_files import Entry, Index, read_index_files, with_namesakes
from detector.datasets.layout.inventory import Inventory
from detector.datasets.layout.pre_labels import IMAGE_FOLDER_KEY
from detector.datasets.options import LabelKeys
from detector.datasets.parsing.box_formats import BOX_FORMATS, Conversion
from detector.datasets.parsing.documents import read_head, read_json
from detector.datasets.parsing.raw_labels import Box, Contents, Corners, Labels, parse_each, stated_size
from detector.datasets.parsing.values import class_name, flag, number
from detector.datasets.splits import split_named

KEYS = ("box_format", "crowd_boxes", "stated_sizes")
LONE_MASK_SHARE = 0.1  # of a class's boxes, or of all
_BOX_FORMAT = "xywh"
_UNLISTED = "Annotations of images that are not listed, left out"
_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff", "image_info")
_FIRST_KEYS = re.compile(r'\s*\{.*"(info|licenses|images|annotations|categories)"', re.DOTALL)
_UNIT = "annotation"


def recognise(inventory: Inventory) -> Path | None:
    return next(filter(_resembles_coco, [inventory.index] if inventory.index else inventory.files(".json")), None)


def read(inventory: Inventory) -> Contents:
    files = _index_files(inventory)
    are_pre_labels = all(f'"{IMAGE_FOLDER_KEY}"' in read_head(file) for file in files)
    parse = partial(_parse_file, inventory.options)
    contents = read_index_files(inventory, files, parse, lists_backgrounds=are_pre_labels)
    total = inventory.findings.count(_UNLISTED) + sum(len(image.labels.boxes) for image in contents.images)
    inventory.findings.doubt_if_most(_UNLISTED, total, "Check that each image_id is the id of an image.")
    return contents._replace(box_format=inventory.options.box_format or _BOX_FORMAT)


def _index_files(inventory: Inventory) -> list[Path]:
    if inventory.index:
        return [inventory.index]
    candidates = inventory.files(".json")
    for_detection = [file for file in candidates if not file.name.lower().startswith(_OTHER_TASKS)]
    files = list(filter(_resembles_coco, for_detection)) or list(filter(_resembles_coco, candidates))
    return with_namesakes(files, candidates)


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
    if bbox == [0, 0, 0, 0] and record.get("segmentation"):  # Some tools write this for none.
        bbox = None
    is_crowd = record.get("iscrowd") or record.get("ignore")
    outline = None if bbox and not is_crowd else record.get("segmentation")
    return record["image_id"], record["category_id"], bbox, outline, is_crowd, record.get("area")


def _parse_file(keys: LabelKeys, file: Path, findings: Findings) -> Index:
    content = read_json(file, _compact)
    is_unlabelled = isinstance(content, dict) and "images" in content and not content.get("annotations")
    if is_unlabelled and split_named([file.parent.name, file.stem]) == "test":
        findings.notes.append(f"{file} has no annotations, and is left out.")  # A challenge withholds them.
        return [], []
    for key in ("images", "categories", "annotations"):
        if not isinstance(content, dict) or not isinstance(content.get(key), list):
            raise InputError(f'{file} has no list of "{key}", which a COCO file needs.')

    names: dict[int | str, str] = {}
    images: dict[int | str, Entry] = {}
    crowd_masks: list[tuple[Labels, Box]] = []
    to_corners = BOX_FORMATS[keys.box_format or _BOX_FORMAT].to_corners
    folder = content["info"].get(IMAGE_FOLDER_KEY) if isinstance(content.get("info"), dict) else None
    prefix = f"{folder}/" if folder and isinstance(folder, str) else ""

    def add_category(category: dict, place: int) -> dict:
        name = class_name(category["name"])
        if names.setdefault(_id(category["id"]), name) != name:
            raise ValueError(f"the id {category['id']} is already that of another category")
        return category

    @cache
    def names_of(ids: tuple) -> frozenset[str]:
        return frozenset(names[id_] for id_ in map(_id, ids) if id_ in names)

    def add_image(image: dict, place: int) -> None:
        name = prefix + image["file_name"].strip()
        size = stated_size(image.get("height"), image.get("width"))
        labels = Labels(file, [], _UNIT, size, image_name=name, in_index=True)
        if unlabelled := image.get(UNLABELLED_KEY):
            labels.unlabelled = names_of(tuple(unlabelled))
        split = split_named([image["split"]]) if isinstance(image.get("split"), str) else None
        if images.setdefault(_id(image["id"]), (labels, split))[0].image_name != name:
            raise ValueError(f"the id {image['id']} is already that of another image")

    def add_annotation(annotation: Any, place: int) -> None:
        if not isinstance(annotation, tuple):
            raise ValueError("it needs an image_id and a category_id")
        image_id, category_id, bbox, outline, is_crowd, area = annotation
        if (name := names.get(_id(category_id))) is None:
            raise ValueError(f"the category_id {category_id!r:.40} is not among the categories")
        if (image := images.get(_id(image_id))) is None:
            findings.warn(_UNLISTED, f"{file}, {_UNIT} {place}")
            return
        ignored = flag(is_crowd) if is_crowd else False
        box = Box(name, _corners(bbox, outline, to_corners), place, ignored, number(area) if area else math.nan)
        image[0].boxes.append(box)
        if ignored and isinstance(outline, dict):
            crowd_masks.append((image[0], box))

    categories = parse_each(enumerate(content["categories"], 1), add_category, file, findings, "category")
    parse_each(enumerate(content["images"], 1), add_image, file, findings, "image")
    parse_each(enumerate(_drained(content["annotations"]), 1), add_annotation, file, findings, _UNIT)
    if crowd_masks and keys.crowd_boxes is None:
        _doubt_crowd_masks(crowd_masks, [labels for labels, _ in images.values()], findings)

    # Roboflow adds a parent above the real categories. If it has boxes after all, they bring it back.
    parents = {str(category.get("supercategory")) for category in categories}
    real = [
        _id(category["id"])
        for category in categories
        if category.get("supercategory") != "none" or str(category["name"]) not in parents
    ]
    numbers = sorted(key for key in real if isinstance(key, int))
    are_numbered = len(numbers) == len(real)
    return list(images.values()), {names[key]: key for key in numbers} if are_numbered else [names[key] for key in real]


def _doubt_crowd_masks(masks: list[tuple[Labels, Box]], images: list[Labels], findings: Findings) -> None:
    """Tools mark every brush mask as a crowd. A true crowd is rare, and has single objects of its class beside it."""
    totals = Counter(box.name for labels in images for box in labels.boxes)
    groups = defaultdict(list)  # each class, and then all of them
    for labels, mask in masks:
        groups[f"'{mask.name}' boxes", totals[mask.name]].append((labels, mask))
    groups["boxes", totals.total()] = masks
    for (boxes, total), found in groups.items():
        lone = sum(all(box.ignored or box.name != mask.name for box in labels.boxes) for labels, mask in found)
        if is_most(len(found), total) or lone >= max(FEWEST_FOR_MOST, LONE_MASK_SHARE * total):
            labels, mask = found[0]
            return findings.doubt(
                f"{len(found):,} of the {total:,} {boxes} are masks marked as a crowd, "
                f"as in {labels.where(mask)}. Labelling tools mark brush masks so.",
                "If each is one object, set crowd_boxes=objects. If they are crowds, set crowd_boxes=ignore.",
            )
    return None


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


def _corners(bbox: Any, segmentation: Any, to_corners: Conversion) -> Corners:
    if not bbox and segmentation:
        return around_segmentation(segmentation)
    if not isinstance(bbox, list) or len(bbox) != 4:
        raise ValueError("its bbox must be four numbers: left, top, width and height")
    return to_corners(*map(number, bbox))

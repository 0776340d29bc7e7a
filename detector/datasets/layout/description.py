"""Words for a dataset that no reader understands: what it holds, and the nearest layout that can be read."""

import re
from collections import Counter
from pathlib import Path

from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import read_head

KINDS_SHOWN = 4
MOST_INDEX_FILES = 3  # in one folder: one for each split
FILES_COMPARED = 100
_YOLO = (
    "YOLO: a text file named after each image, with `class x_centre y_centre width height` on each row, in fractions"
)
_CSV = "CSV: a header such as `filename,class,xmin,ymin,xmax,ymax`, and then a box on each row"
_COCO = 'COCO: one JSON file with lists of "images", "categories" and "annotations"'
# For each suffix: the nearest layout with a file for each image, and the nearest with one file for all.
_NEAREST = {
    ".txt": (_YOLO, _CSV),
    ".json": ('LabelMe: a JSON file named after each image, with a list of "shapes"', _COCO),
    ".xml": (
        "Pascal VOC: an XML file named after each image, with an <object> and its <bndbox> for each box",
        "CVAT: one XML file of <annotations>, with an <image> for each image and a <box> for each box",
    ),
    **dict.fromkeys((".jsonl", ".ndjson", ".odgt", ".manifest"), (_COCO, _COCO)),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xls", ".ods"), (_YOLO, _CSV)),
    **dict.fromkeys((".parquet", ".arrow", ".tfrecord", ".record", ".mat", ".h5", ".npy", ".pkl"), (_YOLO, _CSV)),
}
_ARCHIVES = (".tar", ".gz", ".tgz", ".xz", ".bz2", ".7z", ".rar")
_NO_LABELS = re.compile(r"readme|licen[cs]e|requirements", re.IGNORECASE)


def describe(inventory: Inventory) -> str:
    """Whole sentences, to follow one that says what is missing."""
    images = inventory.images
    counts = Counter({suffix: len(inventory.files(suffix)) for suffix in inventory.suffixes() if "." in suffix})
    kinds = [_some(count, f"{suffix} file") for suffix, count in counts.most_common(KINDS_SHOWN)]
    held = _some(len(images.within(images.by_folder)), "image")
    if len(images.by_folder) > 1:
        held += f" in {len(images.by_folder):,} folders"
    return f"It holds {', '.join([held, *kinds])}. {_nearest(inventory)}"


def _nearest(inventory: Inventory) -> str:
    files = [file for file in inventory.files(*_NEAREST) if not _NO_LABELS.match(file.name)]
    if namesakes := [file for file in files if inventory.images.has(file.stem)]:
        return _about(namesakes[0], "is named after an image, and starts", _NEAREST[namesakes[0].suffix.lower()][0])
    if zips := inventory.files(".zip"):
        return f"If the dataset is in {zips[0]}, point data= at that file."
    if archives := inventory.files(*_ARCHIVES):
        return f"If the dataset is in {archives[0]}, unpack it first. Of archives, only a zip can be read."
    if files:
        file = max(files[:FILES_COMPARED], key=lambda file: len(read_head(file)))
        per_image, for_all = _NEAREST[file.suffix.lower()]
        if len(inventory.by_folder(file.suffix.lower())[file.parent]) > MOST_INDEX_FILES:
            return _about(file, "matches no image's name, and starts", per_image)
        return _about(file, "starts", for_all)
    folders = [sorted(stems) for stems in inventory.images.by_folder.values()]
    if len(set(map(tuple, folders))) < len(folders):
        return f"Two folders' images have the same names, as masks do. The nearest layout with masks is {_COCO}."
    return f"A detector needs a box for each object. The simplest layout is {_YOLO}."


def _about(file: Path, fact: str, layout: str) -> str:
    start = " ".join(read_head(file).split())[:100]
    found = f"{file} {fact} with `{start}`" if start and start.isprintable() else f"{file} is not a text file of labels"
    return f"{found}. The nearest layout that can be read is {layout}."


def _some(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"

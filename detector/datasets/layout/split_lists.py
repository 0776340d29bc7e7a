"""Text files that list a split's images: VOC's ImageSets, KITTI's and Darknet's train.txt."""

import re
from pathlib import Path

from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import numbered_lines, read_text
from detector.datasets.splits import SPLIT_WORDS

Listing = dict[str, list[Path]]  # images by split

_LIST_NAME = re.compile(rf"(trainval|{'|'.join(SPLIT_WORDS)})(?:[_-]?(?:list|files|images|set)|20\d\d)?")
_OTHER_VOC_TASKS = frozenset({"segmentation", "layout", "action"})
_TRAILING_LABEL_FILE = re.compile(r"\s\S+\.(xml|txt|json)$")


def read_list(inventory: Inventory, file: Path) -> list[Path]:
    rows = [_TRAILING_LABEL_FILE.sub("", line) for _, line in numbered_lines(read_text(file))]
    return list(inventory.find_listed(rows, file).values())


def read_split_lists(inventory: Inventory) -> Listing:
    """What the dataset's lists say, which is nothing if it has none."""
    listing: Listing = {}
    for file in inventory.files(".txt"):
        named = _LIST_NAME.fullmatch(file.stem.lower())
        is_list = named and not inventory.images.has(file.stem) and file.parent.name.lower() not in _OTHER_VOC_TASKS
        if named and is_list and (images := read_list(inventory, file)):
            listing.setdefault(SPLIT_WORDS.get(named[1], named[1]), []).extend(images)
    both = listing.pop("trainval", None)
    if both and "train" not in listing:
        validation = set(listing.get("val", ()))
        listing["train"] = [image for image in both if image not in validation]
    return listing

"""YOLO's data.yaml and Darknet's obj.data: which images are in which split."""

import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from detector.core.errors import InputError
from detector.datasets.layout.inventory import Inventory, exists, normalised
from detector.datasets.layout.split_lists import Listing, read_list
from detector.datasets.parsing.documents import numbered_lines, read_head, read_text, read_yaml
from detector.datasets.splits import SPLIT_WORDS, splits_of_folders

SUFFIXES = (".yaml", ".yml", ".data")
_NAMES_KEY = re.compile(r"""^[ \t{]*["']?names["']?[ \t]*[:=]""", re.MULTILINE | re.IGNORECASE)
_NOTHING = ("", "~", "null", "None")


class Index(NamedTuple):
    file: Path
    settings: dict[str, Any]


def find_indexes(inventory: Inventory) -> list[Index]:
    """The dataset's index file, or that of each export if several lie side by side."""
    if inventory.index:
        return [read_index(inventory.index)]
    files = index_files(inventory.files(*SUFFIXES))
    homes = defaultdict(list)
    for file in files:
        homes[file.parent].append(file)
    exports = sorted(
        home for home in homes if homes.keys().isdisjoint(home.parents) and inventory.images.folders_under(home)
    )
    if len(exports) > 1:
        inventory.findings.notes.append(f"{len(exports)} exports are read as one, their classes matched by name.")
        return [_the_one(homes[home]) for home in exports]
    depth = min((len(file.parts) for file in files), default=0)
    return [_the_one([file for file in files if len(file.parts) == depth])] if files else []


def index_files(files: list[Path]) -> list[Path]:
    """Those that describe a dataset. A folder's obj.data counts only if the folder has no YAML."""
    usual = ("data", "dataset", "obj")
    files = [file for file in files if file.suffix.lower() in SUFFIXES]
    files = [file for file in files if file.stem.lower() in usual or _NAMES_KEY.search(read_head(file))]
    with_yaml = {file.parent for file in files if file.suffix != ".data"}
    return [file for file in files if file.suffix != ".data" or file.parent not in with_yaml]


def read_index(file: Path) -> Index:
    if file.suffix.lower() == ".data":
        settings = dict(line.partition("=")[::2] for _, line in numbered_lines(read_text(file)))
    else:
        settings = read_yaml(file)
    if not isinstance(settings, dict):
        raise InputError(f"{file} should hold keys such as train, val and names.")
    stripped = {key: value.strip() if isinstance(value, str) else value for key, value in settings.items()}
    return Index(file, {key.strip().lower(): value for key, value in stripped.items() if value not in _NOTHING})


def list_images(indexes: list[Index], inventory: Inventory) -> Listing:
    """The images of each split. The folders that hold them, and their labels, join the inventory."""
    listings = [_listed_by(index, inventory) for index in indexes]
    joined: Listing = {}
    for index, listing in zip(indexes, listings, strict=True):
        by_split = _by_folder_name(index.file.parent, inventory) if any(listings) and not listing else listing
        for split, images in by_split.items():
            joined.setdefault(split or "train", []).extend(images)
    return joined


def _the_one(files: list[Path]) -> Index:
    first, *others = map(read_index, files)
    for other in others:
        if (other.file.parent, other.settings) != (first.file.parent, first.settings):
            raise InputError(f"{first.file} and {other.file} both describe a dataset. Point data= at one.")
    return first


def _listed_by(index: Index, inventory: Inventory) -> Listing:
    notes, home = inventory.findings.notes, index.file.parent
    entries = _entries(index)
    base = _base([entry for _, entry in entries], home)
    listing: Listing = {}
    for split, entry in entries:
        place = resolve(entry, base, home)
        # A path may lead nowhere, such as `val/images` where the folder is called `valid`.
        images = _images_at(place, inventory) if place else _by_folder_name(home, inventory).get(split)
        if not images:
            notes.append(f"{index.file.name}: no images were found for {split}: {entry}, which is left out.")
            continue
        if place != normalised(home / entry):
            notes.append(f"{index.file.name}: {split}: {entry} is {place or images[0].parent}")
        listing.setdefault(split, []).extend(images)
    # With not one path of use, the dataset's folders and lists are left to speak for themselves.
    if not listing:
        inventory.include(home)
    return listing


def resolve(entry: PurePosixPath, base: Path | None, home: Path) -> Path | None:
    """A path as it is written, or else the longest end of it that exists in the index file's folder."""
    parts = _without_prefix(entry).parts
    # `valid/images` must not shrink to `images`, which would be another split's.
    shortest = 2 if len(parts) > 1 and parts[-2].lower() in SPLIT_WORDS else 1
    ends = [home.joinpath(*parts[start:]) for start in range(len(parts) - shortest + 1)]
    as_written = [normalised((base or home) / entry)] if base or entry.is_absolute() else []
    return next(filter(exists, as_written + ends), None)


def as_path(text: str) -> PurePosixPath:
    """A path from any system. A drive letter becomes a root that is not there."""
    return PurePosixPath(re.sub(r"^(?=[A-Za-z]:)", "/", text.replace("\\", "/")))


def _entries(index: Index) -> list[tuple[str, PurePosixPath]]:
    prefix = index.settings.get("path", "")
    entries = []
    for key, value in index.settings.items():
        if key in SPLIT_WORDS and key != "eval":  # Darknet's `eval` names a metric.
            for text in value if isinstance(value, list) else [value]:
                if not isinstance(text, str) or not isinstance(prefix, str):
                    raise InputError(f"{index.file}: path must be a path, and {key} a path or a list of them.")
                entries.append((SPLIT_WORDS[key], as_path(prefix) / as_path(text)))
    return entries


def _base(entries: list[PurePosixPath], home: Path) -> Path | None:
    """The one folder from which all relative paths start, or None if they only make sense shortened."""
    relative = [entry for entry in entries if not entry.is_absolute()]
    # Roboflow writes ../train/images for its own train/images, even if a stranger's lies one folder up.
    if any(".." in entry.parts and exists(home / _without_prefix(entry)) for entry in relative):
        return None
    bases = (home, home / "datasets", home.parent)  # Training scripts run from the last two.
    for base in bases:
        if any(exists(normalised(base / entry)) for entry in relative):
            return base
        if any(resolve(entry, None, home) for entry in relative):
            break
    return None


def _without_prefix(entry: PurePosixPath) -> PurePosixPath:
    return PurePosixPath(*(part for part in entry.parts if part not in ("..", entry.anchor)))


def _images_at(place: Path, inventory: Inventory) -> list[Path]:
    if place.is_dir():
        inventory.include(place)
        images = inventory.images.within(inventory.images.folders_under(place))
    else:
        inventory.include(inventory.root if place.is_relative_to(inventory.root) else place.parent)
        images = read_list(inventory, place)
    for folder in {image.parent for image in images}:
        for position, part in enumerate(folder.parts):
            if part.lower() == "images":
                inventory.include(Path(*folder.parts[:position], "labels", *folder.parts[position + 1 :]))
    return images


def _by_folder_name(home: Path, inventory: Inventory) -> dict[str | None, list[Path]]:
    """The images below a folder, by the split that their folders name."""
    inventory.include(home)
    splits = splits_of_folders(set(inventory.images.folders_under(home)))
    images: dict[str | None, list[Path]] = {}
    for folder in sorted(splits):
        images.setdefault(splits[folder], []).extend(inventory.images.within([folder]))
    return images

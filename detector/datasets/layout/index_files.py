"""What the formats with one file for many images share: choosing the files and finding their images."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.inventory import Inventory
from detector.datasets.layout.missing_labels import Unlabelled, backgrounds_among, doubt_if_many, in_unlabelled_folders
from detector.datasets.parsing.raw_labels import Contents, LabelledImage, Labels
from detector.datasets.splits import SPLIT_WORDS, splits_of_files

# The labels of each image with the split that the file states for it, and the file's class names.
Index = tuple[list[tuple[Labels, str | None]], Sequence[str]]
_LISTED_TWICE = "Images listed twice, their boxes joined"
_SPLIT_WORD = re.compile("|".join(sorted(SPLIT_WORDS, key=len, reverse=True)))


def with_namesakes(recognised: list[Path], candidates: list[Path]) -> list[Path]:
    """Add the files named alike but for their split, so that a damaged one is reported and not overlooked."""

    def pattern(file: Path) -> str:
        return _SPLIT_WORD.sub("*", str(file).lower())

    patterns = set(map(pattern, recognised))
    return [file for file in candidates if pattern(file) in patterns]


def read_index_files(inventory: Inventory, files: list[Path], parse: Callable[[Path, Findings], Index]) -> Contents:
    findings = inventory.findings
    inventory.include(inventory.root)
    splits = splits_of_files(files)
    if {"train", "val"} <= set(splits.values()):  # Any other file is the whole that they were cut from.
        for file in [file for file in files if splits[file] is None]:
            findings.warn("Annotation files that name no split, left out", file)
            del splits[file]

    images: dict[tuple[Path, str | None], LabelledImage] = {}
    class_names: list[str] = []
    for file in sorted(splits, key=lambda file: splits[file] != "train"):  # Training's class order leads.
        try:
            entries, names = parse(file, findings)
        except InputError as error:
            findings.errors.append(str(error))
            continue
        class_names += names
        found = {  # split by split, because each may have its own 0001.jpg
            split: inventory.find_listed((labels.image_name for labels, its in entries if its == split), file, split)
            for split in dict.fromkeys(split for _, split in entries)
        }
        if entries and not any(found.values()):
            findings.errors.append(
                f"{file}: none of its images, such as {entries[0][0].image_name}, is in {inventory.root}. "
                "Point data= at the folder that holds both."
            )
        rivals = set()
        for labels, stated_split in entries:
            if (path := found[stated_split].get(labels.image_name)) is None:
                continue
            split = stated_split or splits[file]
            first = images.setdefault((path, split), LabelledImage(path, labels, split)).labels
            if first.source is not file:
                rivals.add(first.source)
            elif first is not labels:
                findings.warn(_LISTED_TWICE, f"{labels.image_name} in {file}")
                first.boxes += labels.boxes
        findings.errors += [
            f"{rival} and {file} label the same images. Point data= at the one to use." for rival in sorted(rivals)
        ]
    labelled = list(images.values())
    findings.doubt_if_most(_LISTED_TWICE, len(labelled), "Different images need different names.")
    unlabelled = _unlisted_beside(labelled, inventory)
    if labelled and not inventory.index:  # Beside the one file that data= names lie the images of other splits.
        doubt_if_many(unlabelled, labelled, inventory)
        if len(splits) == len(files):  # A file that was left out may label the other folders.
            unlabelled += in_unlabelled_folders(labelled, inventory)
        else:
            inventory.report_unlisted({image.path for image in labelled} | {image for image, _ in unlabelled})
    return Contents(labelled + backgrounds_among(unlabelled, inventory), class_names)


def _unlisted_beside(labelled: list[LabelledImage], inventory: Inventory) -> Unlabelled:
    """The other images in the listed ones' folders. They take their folder's split, or train if it has several."""
    listed = {image.path for image in labelled}
    splits = defaultdict(set)
    for image in labelled:
        splits[image.path.parent].add(image.split)
    return [
        (image, next(iter(splits[folder])) if len(splits[folder]) == 1 else "train")
        for folder in sorted(splits)
        for image in inventory.images.within([folder])
        if image not in listed
    ]

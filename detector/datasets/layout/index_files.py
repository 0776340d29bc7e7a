"""What the formats with one file for many images share: choosing the files and finding their images."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.inventory import Inventory
from detector.datasets.layout.missing_labels import Unlabelled, backgrounds_among, doubt_if_many, in_unlabelled_folders
from detector.datasets.layout.upload_names import are_two_uploads
from detector.datasets.parsing.documents import read_head
from detector.datasets.parsing.raw_labels import Contents, LabelledImage, Labels
from detector.datasets.splits import SPLIT_WORDS, SPLITS, splits_of_files

Entry = tuple[Labels, str | None]  # an image's labels, and the split that the file states for it
Index = tuple[list[Entry], Sequence[str] | Mapping[str, int]]  # with the file's class names, and any ids
_LISTED_TWICE = "Images listed twice, their boxes joined"
_SPLIT_WORD = re.compile("|".join(sorted(SPLIT_WORDS, key=len, reverse=True)))


@dataclass(frozen=True)
class IndexFiles:
    suffixes: tuple[str, ...]
    resembles: Callable[[str], object]  # given the start of a file

    def recognise(self, inventory: Inventory) -> Path | None:
        """One of the dataset's index files, if it has any of this kind."""
        return next((file for file in self._candidates(inventory) if self.resembles(read_head(file))), None)

    def find(self, inventory: Inventory) -> list[Path]:
        candidates = self._candidates(inventory)
        if inventory.index:
            return candidates
        return with_namesakes([file for file in candidates if self.resembles(read_head(file))], candidates)

    def _candidates(self, inventory: Inventory) -> list[Path]:
        if inventory.index:
            return [inventory.index]
        files = inventory.files(*self.suffixes)
        return [file for file in files if file.stem.lower() in SPLIT_WORDS or not inventory.images.has(file.stem)]


def with_namesakes(recognised: list[Path], candidates: list[Path]) -> list[Path]:
    """Add the files named alike but for their split, so that a damaged one is reported and not overlooked."""

    def pattern(file: Path) -> str:
        return _SPLIT_WORD.sub("*", str(file).lower())

    patterns = set(map(pattern, recognised))
    return [file for file in candidates if pattern(file) in patterns]


def read_index_files(
    inventory: Inventory, files: list[Path], parse: Callable[[Path, Findings], Index], lists_backgrounds: bool = False
) -> Contents:
    """`lists_backgrounds` is for a tool that lists every finished image, so that the others are plainly unlabelled."""
    findings = inventory.findings
    inventory.include(inventory.root)
    splits = splits_of_files(files)
    if {"train", "val"} <= set(splits.values()):  # Any other file is the whole that they were cut from.
        for file in [file for file in files if splits[file] is None]:
            findings.warn("Annotation files that name no split, left out", file)
            del splits[file]

    images: dict[tuple[Path, str | None], LabelledImage] = {}
    class_names: list[str] = []
    stated_ids: dict[str, int] = {}
    # Training's class order leads, and a file of no split adds only the images that no split has.
    for file in sorted(splits, key=lambda file: (splits[file] != "train", splits[file] is None)):
        try:
            entries, names = parse(file, findings)
        except InputError as error:
            findings.errors.append(str(error))
            continue
        class_names += names
        if isinstance(names, Mapping):
            stated_ids = {**names, **stated_ids}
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
            if split is None and any((path, named) in images for named in SPLITS):
                findings.warn("Labels in no split for images that have one, left out", f"{path.name} in {file}")
                continue
            first = images.setdefault((path, split), LabelledImage(path, labels, split)).labels
            if first.source is not file:
                rivals.add(first.source)
            elif first is not labels:
                if are_two_uploads(first.image_name, labels.image_name):
                    findings.doubt(
                        f"{file} lists {first.image_name} and {labels.image_name}, and both lead to {path}.",
                        "If they are two images, give each its listed name. If they are one, delete a task.",
                        may_be_right=True,
                    )
                findings.warn(_LISTED_TWICE, f"{labels.image_name} in {file}")
                first.boxes += labels.boxes
                first.unlabelled &= labels.unlabelled
        findings.errors += [
            f"{rival} and {file} label the same images. Point data= at the one to use." for rival in sorted(rivals)
        ]
    labelled = list(images.values())
    findings.doubt_if_most(_LISTED_TWICE, len(labelled), "Different images need different names.")
    unlabelled = _unlisted_beside(labelled, inventory)
    if labelled and not inventory.index:  # Beside the one file that data= names lie the images of other splits.
        if not lists_backgrounds:
            doubt_if_many(unlabelled, labelled, inventory)
        if len(splits) == len(files):  # A file that was left out may label the other folders.
            unlabelled += in_unlabelled_folders(labelled, inventory)
        else:
            inventory.report_unlisted({image.path for image in labelled} | {image for image, _ in unlabelled})
    return Contents(labelled + backgrounds_among(unlabelled, inventory), class_names, stated_ids=stated_ids)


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

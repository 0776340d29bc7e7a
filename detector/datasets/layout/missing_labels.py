"""Images that have no labels, which may show nothing or may not have been labelled yet."""

from collections import Counter, defaultdict
from pathlib import Path

from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.raw_labels import LabelledImage, Labels
from detector.datasets.splits import splits_of_folders

SMALL_SHARE = 0.1  # of a split; up to this many backgrounds are usual
_OUTCOMES = {"background": "taken as background", "skip": "left out"}

Unlabelled = list[tuple[Path, str | None]]  # each image, and the split that is stated for it


def backgrounds_among(unlabelled: Unlabelled, inventory: Inventory, usual: str = "skip") -> list[LabelledImage]:
    """Those that count as background: by missing_labels=, or else by what is usual for the format."""
    choice = inventory.options.missing_labels or usual
    for image, _ in unlabelled:
        inventory.findings.warn(f"Images without a label file, {_OUTCOMES[choice]}", image)
    return [LabelledImage(image, Labels(image), split) for image, split in unlabelled if choice == "background"]


def doubt_if_many(unlabelled: Unlabelled, labelled: list[LabelledImage], inventory: Inventory) -> None:
    """Each split is judged alone, since a half-labelled validation split gives a wrong score."""
    if inventory.options.missing_labels or len(unlabelled) < 2:
        return
    images = [*unlabelled, *((image.path, image.split) for image in labelled)]
    of_folder = splits_of_folders({image.parent for image, split in images if split is None})
    splits = [split or of_folder[image.parent] for image, split in images]
    totals = Counter(splits)
    by_split = defaultdict(list)
    for (image, _), split in zip(unlabelled, splits, strict=False):
        by_split[split].append(image)
    for split, missing in by_split.items():
        if len(missing) > max(1, SMALL_SHARE * totals[split]):
            place = f"the {split} split" if split else inventory.root
            inventory.findings.doubt(
                f"{len(missing):,} of the {totals[split]:,} images in {place} have no labels, such as {missing[0]}.",
                "If they show none of the classes, set missing_labels=background. "
                "If they are not labelled yet, set missing_labels=skip.",
            )


def in_unlabelled_folders(labelled: list[LabelledImage], inventory: Inventory) -> Unlabelled:
    """The images of folders with no labels at all. They are left out unless missing_labels=background asks for them.

    Even then, a split whose labels are withheld is no background, and nor are the labelled images' masks or previews.
    """
    by_folder = inventory.images.by_folder
    labelled_folders = {image.path.parent for image in labelled}
    if by_folder.keys() <= labelled_folders:
        return []
    of_folder = splits_of_folders(set(by_folder))
    labelled_splits = {None, *(of_folder[folder] for folder in labelled_folders), *(each.split for each in labelled)}
    labelled_stems = set().union(*(by_folder[folder] for folder in labelled_folders))
    unlabelled: Unlabelled = []
    for folder in sorted(by_folder.keys() - labelled_folders):
        could_be_background = of_folder[folder] in labelled_splits and not by_folder[folder].keys() <= labelled_stems
        if could_be_background and inventory.options.missing_labels == "background":
            unlabelled += [(image, of_folder[folder]) for image in inventory.images.within([folder])]
        else:
            inventory.findings.warn("Folders of images without labels, left out", folder)
    return unlabelled

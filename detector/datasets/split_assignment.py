"""Putting each image into the split that the dataset's files or folders name for it."""

from collections import defaultdict

from detector.datasets.dataset import Sample
from detector.datasets.findings import Findings
from detector.datasets.parsing.raw_labels import LabelledImage
from detector.datasets.splits import SPLITS, splits_of_folders


def into_splits(images: list[LabelledImage], samples: list[Sample], findings: Findings) -> dict[str, list[Sample]]:
    """An image's split is the one stated for it, or else named by its folder or by its label's folder."""
    folders = {image.path: (image.path.parent, image.labels.source.parent) for image in images if not image.split}
    class_names = {box.name for image in images if not image.split for box in image.labels.boxes}
    by_image = splits_of_folders({of_image for of_image, _ in folders.values()}, class_names)
    by_label = splits_of_folders({of_label for _, of_label in folders.values()}, class_names)
    named: dict[str | None, list[Sample]] = defaultdict(list)
    for image, sample in zip(images, samples, strict=True):
        named[image.split or by_image[folders[image.path][0]] or by_label[folders[image.path][1]]].append(sample)

    if unnamed := named.pop(None, None):
        if named:
            findings.notes.append(f"{len(unnamed):,} images in no split, such as {unnamed[0].path}, count as train.")
        named["train"] += unnamed
    splits = {split: sorted(named[split], key=lambda sample: str(sample.path)) for split in SPLITS if split in named}
    training = {sample.path for sample in splits.get("train", ())}
    for sample in splits.get("val", ()):
        if sample.path in training:
            findings.warn("Images listed in both train and val", sample.path)
    return splits

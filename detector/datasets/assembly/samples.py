"""From a reader's labels to samples: held against their images, clipped, numbered and put into splits."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from detector.core import boxes as geometry
from detector.core.errors import InputError
from detector.core.images import Header, read_header
from detector.datasets.assembly.box_table import BoxTable
from detector.datasets.assembly.repairs import doubt_marks, doubt_misread_boxes, repair_boxes
from detector.datasets.assembly.stated_sizes import fit_to_images
from detector.datasets.dataset import EVERY_CLASS, Dataset, Sample
from detector.datasets.findings import Findings
from detector.datasets.options import LabelKeys
from detector.datasets.parsing.raw_labels import IGNORE_NAMES, Contents, LabelledImage, Labels, are_fractions
from detector.datasets.parsing.values import caseless
from detector.datasets.split_assignment import into_splits


def assemble(root: Path, format_name: str, contents: Contents, keys: LabelKeys, findings: Findings) -> Dataset:
    images, sizes = _fitted(*_with_headers(contents.images, findings), keys, findings)
    class_ids = _class_ids(contents.class_names, images, findings)
    table = BoxTable(images, sizes)
    doubt_misread_boxes(table, contents.box_format, keys.box_format is not None, findings)
    splits = into_splits(images, _samples(table, sizes, class_ids, keys, findings), findings)
    val_is_test = splits.keys() == {"train", "test"}
    if val_is_test:
        splits["val"] = splits.pop("test")
        findings.notes.append("There is no validation split, so the test split stands in for it.")
    class_names = tuple(name for name, class_id in class_ids.items() if class_id != EVERY_CLASS)
    return Dataset(
        root, format_name, class_names, splits, val_is_test=val_is_test, stated_ids=dict(contents.stated_ids)
    )


def _with_headers(images: list[LabelledImage], findings: Findings) -> tuple[list[LabelledImage], list[Header]]:
    """The images that can be used, and their headers."""
    usable, headers = [], []
    for image in images:
        try:
            header = read_header(image.path)
        except InputError as error:
            findings.unreadable_image(str(error))
            continue
        if _are_fractions_by_mistake(image.labels):
            where = image.labels.where(image.labels.boxes[0])
            findings.errors.append(f"{where}: the coordinates look like fractions, where this format has pixels.")
        else:
            usable.append(image)
            headers.append(header)
    return usable, headers


def _fitted(
    images: list[LabelledImage], headers: list[Header], keys: LabelKeys, findings: Findings
) -> tuple[list[LabelledImage], list[tuple[int, int]]]:
    """The images whose labels can be brought into their own pixels, and their sizes."""
    usable, sizes = [], []
    fitted = fit_to_images(images, headers, keys.stated_sizes, findings)
    for image, header, labels in zip(images, headers, fitted, strict=True):
        if labels:
            usable.append(image if labels is image.labels else image._replace(labels=labels))
            sizes.append(header.size)
    return usable, sizes


def _are_fractions_by_mistake(labels: Labels) -> bool:
    return not labels.in_fractions and are_fractions(labels.boxes)


def _class_ids(declared: Sequence[str], images: list[LabelledImage], findings: Findings) -> dict[str, int]:
    used = sorted({box.name for image in images for box in image.labels.boxes})
    names = dict.fromkeys([*declared, *used])
    regions = [name for name in names if caseless(name) in IGNORE_NAMES]
    classes = [name for name in names if name not in regions]
    spellings = defaultdict(list)
    for name in classes:
        spellings[caseless(name)].append(name)
    for alike in spellings.values():
        if len(alike) > 1:  # Not merged: "K" and "k" are different chess pieces.
            findings.warn(
                "Classes that differ only in case, kept apart unless rename_classes= joins them",
                ", ".join(alike),
            )
    return {name: index for index, name in enumerate(classes)} | dict.fromkeys(regions, EVERY_CLASS)


def _samples(
    table: BoxTable, sizes: list[tuple[int, int]], ids: dict[str, int], keys: LabelKeys, findings: Findings
) -> list[Sample]:
    """Each sample gets its slice of the table."""
    class_ids = np.array([ids[box.name] for box in table.boxes], np.int64)
    if keys.crowd_boxes is None and not findings.errors:  # The reader may have said so already.
        doubt_marks(table, class_ids != EVERY_CLASS, findings)
    ignored = (table.marked & (keys.crowd_boxes != "objects")) | (class_ids == EVERY_CLASS)
    corners, kept = repair_boxes(table, findings)
    corners, class_ids, ignored, stated = corners[kept], class_ids[kept], ignored[kept], table.stated_areas[kept]
    areas = np.where(stated > 0, stated, geometry.areas(corners)) if (stated > 0).any() else None

    @cache
    def labelled(unlabelled: frozenset[str]) -> tuple[bool, ...] | None:
        return tuple(name not in unlabelled for name, id_ in ids.items() if id_ != EVERY_CLASS) if unlabelled else None

    bounds = np.searchsorted(table.owners[kept], np.arange(len(sizes) + 1)).tolist()
    return [
        Sample(
            image.path,
            *size,
            corners[own],
            class_ids[own],
            ignored[own],
            None if areas is None else areas[own],
            labelled(image.labels.unlabelled),
        )
        for image, size, own in zip(table.images, sizes, map(slice, bounds, bounds[1:]), strict=True)
    ]

"""From a reader's labels to samples: held against their images, clipped, numbered and put into splits."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from detector.core import boxes as box_maths
from detector.core.errors import InputError
from detector.core.images import read_header
from detector.datasets.assembly.stated_sizes import fit_to_image
from detector.datasets.dataset import EVERY_CLASS, Dataset, Sample
from detector.datasets.findings import Findings
from detector.datasets.parsing.raw_labels import IGNORE_NAMES, Contents, LabelledImage, Labels
from detector.datasets.parsing.values import caseless
from detector.datasets.split_assignment import into_splits

UNREPORTED_OVERHANG = 0.05  # pixels; rounding in a label file causes this much


def assemble(root: Path, format_name: str, contents: Contents, findings: Findings) -> Dataset:
    images, sizes = _measured(contents.images, findings)
    class_ids = _class_ids(contents.class_names, images, findings)
    splits = into_splits(images, _samples(images, sizes, class_ids, findings), findings)
    val_is_test = splits.keys() == {"train", "test"}
    if val_is_test:
        splits["val"] = splits.pop("test")
        findings.notes.append("There is no validation split, so the test split stands in for it.")
    class_names = tuple(name for name, class_id in class_ids.items() if class_id != EVERY_CLASS)
    return Dataset(root, format_name, class_names, splits, val_is_test=val_is_test)


def _measured(images: list[LabelledImage], findings: Findings) -> tuple[list[LabelledImage], list[tuple[int, int]]]:
    """The images that can be used, and their sizes."""
    usable, sizes = [], []
    for image in images:
        try:
            header = read_header(image.path)
        except InputError as error:
            findings.errors.append(str(error))
            continue
        if _are_fractions_by_mistake(image.labels):
            where = image.labels.where(image.labels.boxes[0])
            findings.errors.append(f"{where}: the coordinates look like fractions, where this format has pixels.")
        elif labels := fit_to_image(image, header, findings):
            usable.append(image if labels is image.labels else image._replace(labels=labels))
            sizes.append(header.size)
    return usable, sizes


def _are_fractions_by_mistake(labels: Labels) -> bool:
    if labels.in_fractions or any(max(box.corners) >= 2 for box in labels.boxes):
        return False
    return any(value % 1 for box in labels.boxes for value in box.corners)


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
    images: list[LabelledImage], sizes: list[tuple[int, int]], ids: dict[str, int], findings: Findings
) -> list[Sample]:
    """All the dataset's boxes go through NumPy at once, and each sample gets its slice."""
    boxes = [box for image in images for box in image.labels.boxes]
    owners = np.repeat(np.arange(len(images)), [len(image.labels.boxes) for image in images])
    limits = np.array(sizes, np.float32).reshape(-1, 2)[:, [1, 0, 1, 0]][owners]
    in_fractions = np.array([image.labels.in_fractions for image in images], bool)[owners]
    written = np.fromiter(chain.from_iterable(box.corners for box in boxes), np.float64).reshape(-1, 4)
    written[in_fractions] *= limits[in_fractions]
    corners = np.clip(written, 0, limits).astype(np.float32)

    had_size = (box_maths.sizes(written) > 0).all(axis=1)
    kept = (box_maths.sizes(corners) > 0).all(axis=1)
    overhangs = (np.abs(written - corners) > UNREPORTED_OVERHANG).any(axis=1)
    for kind, affected in [
        ("Boxes of no size, dropped", ~had_size),
        ("Boxes outside their image, dropped", had_size & ~kept),
        ("Boxes that overhang their image, clipped", kept & overhangs),
    ]:
        for index in np.flatnonzero(affected).tolist():
            findings.warn(kind, images[owners[index]].labels.where(boxes[index]))

    corners = corners[kept]
    class_ids = np.array([ids[box.name] for box in boxes], np.int64)[kept]
    ignored = np.array([box.ignored for box in boxes], bool)[kept] | (class_ids == EVERY_CLASS)
    stated = np.array([box.area for box in boxes], np.float32)[kept]
    areas = np.where(stated > 0, stated, box_maths.areas(corners)) if (stated > 0).any() else None

    bounds = np.searchsorted(owners[kept], np.arange(len(images) + 1)).tolist()
    return [
        Sample(
            image.path,
            *size,
            corners[own],
            class_ids[own],
            ignored[own],
            None if areas is None else areas[own],
        )
        for image, size, own in zip(images, sizes, map(slice, bounds, bounds[1:]), strict=True)
    ]

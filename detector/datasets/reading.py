"""From the path that a user gave to a dataset: recognising the format, and running its reader."""

import gc
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from detector.core.errors import InputError, require_choice
from detector.datasets.assembly.samples import assemble
from detector.datasets.classes import select_classes
from detector.datasets.dataset import Dataset
from detector.datasets.findings import UNREADABLE, Findings, NoLabelsError
from detector.datasets.formats import (
    coco,
    createml,
    csv_boxes,
    cvat,
    kitti,
    label_studio,
    labelme,
    ndjson,
    visdrone,
    voc,
    yolo,
    yolo_index,
)
from detector.datasets.layout.archives import unpacked
from detector.datasets.layout.description import describe
from detector.datasets.layout.image_finder import names_a_kind
from detector.datasets.layout.inventory import Inventory, exists
from detector.datasets.layout.pre_labels import pre_labels_at
from detector.datasets.options import DatasetOptions
from detector.datasets.unreadable import without_unreadable

__all__ = ["FORMATS", "DatasetOptions", "NoLabelsError", "read_dataset", "survey"]

FORMATS = {
    "yolo": yolo,
    "coco": coco,
    "voc": voc,
    "kitti": kitti,
    "cvat": cvat,
    "labelme": labelme,
    "label_studio": label_studio,
    "createml": createml,
    "csv": csv_boxes,
    "ndjson": ndjson,
    "visdrone": visdrone,
}
# What a file that data= names can be. One that resembles none of them is read as the first.
_INDEX_FORMATS = {
    **dict.fromkeys(yolo_index.SUFFIXES, ("yolo",)),
    ".json": ("coco", "label_studio", "createml"),
    ".xml": ("cvat",),
    **dict.fromkeys((*csv_boxes.SUFFIXES, ".txt"), ("csv",)),
    **dict.fromkeys(ndjson.SUFFIXES, ("ndjson",)),
}
# These are usually converted to or from another format and then left beside it, so the other one is read.
_YIELDING = frozenset({"csv", "ndjson"})
_DEFAULTS = DatasetOptions()


def read_dataset(path: Path, options: DatasetOptions = _DEFAULTS) -> Dataset:
    """Read a dataset's folder, zip or index file. By default, only the images' headers are read."""
    dataset, findings = survey(path, options)
    findings.raise_errors()
    return dataset


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Millions of boxes hold no cycles, and searching them for some would take a fifth of the time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()


@_collector_paused()
def survey(path: Path, options: DatasetOptions, is_part: bool = False) -> tuple[Dataset, Findings]:
    """All that can be read of a dataset, and all that is wrong with it.

    A part of several datasets may be all background, and the options may be meant for the other parts.
    """
    options.require_known_values()
    findings = Findings(
        accepts_doubts=options.doubtful_labels == "accept", skips_unreadable=options.unreadable_images == "skip"
    )
    inventory = _take_inventory(path, options, findings)
    format_name = _choose_format(inventory, options.format, is_part)
    contents = FORMATS[format_name].read(inventory)
    inventory.report_left_out(len(contents.images))
    if not contents.images and not findings.errors:
        _refuse_unlabelled(inventory, format_name if options.format else None)
    if findings.errors and not any(image.labels.boxes for image in contents.images) and format_name == "yolo":
        findings.errors[0] += f"\nNot one box in {inventory.root} could be read. {describe(inventory)}"
    if not is_part:
        refuse_keys_without_effect(options, [format_name])
    dataset = assemble(inventory.root, format_name, contents, options, findings)
    if findings.skips_unreadable:
        dataset = without_unreadable(dataset, findings)
        findings.doubt_if_most(UNREADABLE, len(contents.images), "Check that the images were copied whole.")
    if dataset.class_names:
        dataset = select_classes(dataset, options.keep, options.drop, options.rename)
    samples = (sample for split in dataset.splits.values() for sample in split)
    if not is_part and not findings.errors and all(sample.ignored.all() for sample in samples):
        are_marked = any(box.ignored for image in contents.images for box in image.labels.boxes)
        remedy = " To train on those marked as crowd or difficult, set crowd_boxes=objects." if are_marked else ""
        findings.errors.append("\n".join([f"{path} has not one box to use.{remedy}", *findings.summary()]))
    return replace(dataset, notes=findings.summary()), findings


def formats_in(path: Path, options: DatasetOptions) -> dict[str, Path]:
    """The formats that a dataset's files resemble, each with one such file."""
    return _evidence(_take_inventory(path, options, Findings()))


def refuse_keys_without_effect(options: DatasetOptions, format_names: Collection[str]) -> None:
    for key in options.label_keys():
        takers = [name for name, reader in FORMATS.items() if key in reader.KEYS]
        if takers and set(takers).isdisjoint(format_names):
            found = ", ".join(sorted(format_names))
            raise InputError(f"{key}= is for {', '.join(takers)} labels, and these are {found}. Leave it out.")


def _take_inventory(path: Path, options: DatasetOptions, findings: Findings) -> Inventory:
    if not exists(path):
        raise InputError(f"The dataset {path} does not exist.")
    path = unpacked(path, findings.notes)
    pre_labels = pre_labels_at(path, options.format, findings.notes)
    if pre_labels or path.is_dir():
        root, index = pre_labels or (path.resolve(), None)
        inventory = Inventory(root, index, options, findings)
        inventory.include(inventory.root)
        return inventory
    if path.suffix.lower() not in _INDEX_FORMATS or not path.is_file():
        raise InputError(
            f"{path} is neither a zip nor a file that lists a dataset ({', '.join(_INDEX_FORMATS)}). "
            "Point data= at one of those or at the dataset's folder, unpacked."
        )
    folder = path.parent.resolve()
    # The images of annotations/train.json lie beside that folder, not in it.
    return Inventory(folder.parent if names_a_kind(folder.name) else folder, folder / path.name, options, findings)


def _choose_format(inventory: Inventory, requested: str | None, is_part: bool) -> str:
    if requested is not None:
        requested = requested.lower()
        require_choice("data_format", requested, FORMATS)
    if requested and not is_part:
        if inventory.index and requested not in _INDEX_FORMATS[inventory.index.suffix.lower()]:
            raise InputError(f"For data_format={requested}, point data= at a folder, not at {inventory.index}.")
        return requested
    evidence = _evidence(inventory)
    if requested and requested in evidence:
        return requested
    if len(evidence) > 1:
        ways = " or as ".join(f"{name} ({file.relative_to(inventory.root)})" for name, file in evidence.items())
        raise InputError(f"{inventory.root} could be read as {ways}. Choose with data_format={'|'.join(evidence)}.")
    # Text files that are all empty or damaged resemble nothing, and a data.yaml may point elsewhere.
    return next(iter(evidence), "yolo")


def _evidence(inventory: Inventory) -> dict[str, Path]:
    if index := inventory.index:
        possible = _INDEX_FORMATS[index.suffix.lower()]
        return {next((name for name in possible if FORMATS[name].recognise(inventory)), possible[0]): index}
    evidence = {name: file for name, reader in FORMATS.items() if (file := reader.recognise(inventory))}
    if evidence.keys() - _YIELDING and inventory.options.format not in _YIELDING:
        for name in sorted(_YIELDING & evidence.keys()):
            inventory.findings.notes.append(f"{evidence.pop(name)} is not read. To read it, set data_format={name}.")
    return evidence


def _refuse_unlabelled(inventory: Inventory, format_name: str | None) -> NoReturn:
    root = inventory.root
    if not inventory.images.by_folder:
        archives = inventory.files(".zip")
        remedy = f"To read {archives[0]}, point data= at it." if archives else "Put them beside their labels."
        raise InputError("\n".join([f"There are no images in {root}. {remedy}", *inventory.findings.summary()]))
    lines = [f"{root} has images, but no labels for them as {format_name or ', '.join(FORMATS)}."]
    if names_a_kind(root.name):
        lines.append("If they lie beside it, point data= at the folder that holds both.")
    lines.append(describe(inventory))
    if inventory.output_folders:
        lines.append(
            f"What detector wrote in {inventory.output_folders[0]} is not read as labels. "
            f"To use pre-labels, point data= at their own folder, such as {inventory.output_folders[0] / 'yolo'}."
        )
    raise NoLabelsError(" ".join(lines))

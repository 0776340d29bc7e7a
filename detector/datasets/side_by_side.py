"""Telling a folder of several exports from one dataset that has several folders."""

import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path

from detector.core.images import IMAGE_SUFFIXES, find_images, walk
from detector.datasets.findings import Findings
from detector.datasets.formats.yolo_index import index_files
from detector.datasets.formats.yolo_names import names_in
from detector.datasets.layout.archives import unpacked
from detector.datasets.layout.image_finder import names_a_kind
from detector.datasets.layout.inventory import Inventory, exists
from detector.datasets.layout.pre_labels import holds_only_pre_labels, lost_its_ledger
from detector.datasets.options import DatasetOptions
from detector.datasets.reading import formats_in
from detector.datasets.splits import splits_of_files, splits_of_folders

MOST_STRAY_IMAGES = 10  # such as a cover picture
_FILE_PER_IMAGE = {"voc", "kitti", "labelme", "visdrone"}


def exports_in(path: Path, options: DatasetOptions, findings: Findings) -> list[Path]:
    """The datasets that lie side by side in a folder or a zip, at any depth. Empty, if it is a dataset itself."""
    path = unpacked(path)
    if not (exists(path) and path.is_dir()) or _is_pre_labels(path):
        return []
    folders = sorted(filter(_may_hold_labels, path.glob("[!.]*/")))
    splits = splits_of_folders(set(folders))
    inner = {folder for folder in folders if splits[folder] or names_a_kind(folder.name)}
    if len(inner) > 1 or _is_dataset(path, files := _files_in(path), options):
        return []
    zips = _not_unpacked_yet([file for file in files if file.suffix.lower() == ".zip"], path, findings)
    if len(folders) + len(zips) < 2:
        return exports_in(folders[0], options, findings) if folders and not inner else []

    formats = {each: found for each in sorted(folders + zips) if (found := formats_in(each, options))}
    if len(formats) < 2 or inner & formats.keys() or not _stand_alone(formats, options):
        return []
    if any(file.parent == path.resolve() for file in formats_in(path, options).values()):
        return []
    for left_out in folders + zips:
        if left_out not in formats and find_images(unpacked(left_out)):
            findings.warn("Images without labels beside the datasets, left out", left_out)
    return [export for each in formats for export in exports_in(each, options, findings) or [each]]


def _may_hold_labels(folder: Path) -> bool:
    """Pre-labels may be uncorrected, so they join only when data= names them."""
    return folder.is_dir() and folder.name not in ("runs", "__MACOSX") and not _is_pre_labels(folder)


def _is_pre_labels(folder: Path) -> bool:
    return holds_only_pre_labels(folder) or lost_its_ledger(folder)


def _not_unpacked_yet(zips: list[Path], folder: Path, findings: Findings) -> list[Path]:
    """Those with images of their own. A zip often stays beside the dataset that it was unpacked into."""
    on_disk = {(image.name, image.stat().st_size) for image in find_images(folder) if image.exists()} if zips else set()
    kept = []
    for file in zips:
        try:
            with zipfile.ZipFile(file) as archive:
                members = {(Path(member.filename).name, member.file_size) for member in archive.infolist()}
        except (zipfile.BadZipFile, OSError):
            findings.warn("Damaged zips beside the datasets, left out", file)
            continue
        images = {(name, size) for name, size in members if Path(name).suffix.lower() in IMAGE_SUFFIXES}
        if len(images - on_disk) > len(images & on_disk):
            kept.append(file)
    return kept


def _is_dataset(folder: Path, files: list[Path], options: DatasetOptions) -> bool:
    """Whether its own files make it a dataset: images with labels, class names, or lists of splits."""
    images = {file.stem for file in files if file.suffix.lower() in IMAGE_SUFFIXES}
    others = [file for file in files if file.suffix.lower() not in (*IMAGE_SUFFIXES, ".zip")]
    if len(images) > MOST_STRAY_IMAGES or any(file.stem in images for file in others):
        return True
    lists = [file for file in others if file.suffix.lower() == ".txt"]
    return _names_classes(folder, others, options) or any(splits_of_files(lists).values())


def _stand_alone(formats: Mapping[Path, Collection[str]], options: DatasetOptions) -> bool:
    """Folders of images with a label file beside each are one dataset, sorted by day or by class."""
    kinds = {kind for found in formats.values() for kind in found}
    if any(each.is_file() for each in formats):
        return True
    if kinds == {"yolo"}:
        listed = ((at, names) for folder in formats for at, names in walk(folder))
        return any(_names_classes(at, [at / name for name in names], options) for at, names in listed)
    is_loose = (any(file.suffix.lower() in IMAGE_SUFFIXES for file in _files_in(folder)) for folder in formats)
    return len(kinds) > 1 or not kinds <= _FILE_PER_IMAGE or not all(is_loose)


def _names_classes(folder: Path, files: list[Path], options: DatasetOptions) -> bool:
    return bool(index_files(files) or names_in(files, None, Inventory(folder, None, options, Findings())))


def _files_in(folder: Path) -> list[Path]:
    return [folder / name for name in next(walk(folder))[1]]

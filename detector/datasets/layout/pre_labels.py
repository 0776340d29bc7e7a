"""The folder of a `predict labels=`: a dataset for each format, among drawings that must never be read as images."""

from pathlib import Path

from detector.core.errors import InputError
from detector.core.images import find_images, walk
from detector.core.ledger import Ledger
from detector.datasets.layout.inventory import exists

FORMATS = ("coco", "yolo", "kitti", "label_studio")  # each has a folder of its name
TO_LABEL, LONE_COCO = "to_label.csv", "coco.json"
IMAGE_FOLDER_KEY = "image_folder"  # in a COCO file's "info": where its images lie, seen from the file


def holds_only_pre_labels(out: Path) -> bool:
    """Where the user's own images lie there too, they are what data= means."""
    folders = _format_folders(out)
    return bool(folders) and all(any(map(image.is_relative_to, folders)) for image in find_images(out))


def pre_labels_at(path: Path, requested: str | None, notes: list[str]) -> tuple[Path, Path | None] | None:
    """The folder and the index file to read, if `path` is such a folder or its coco.json."""
    out = (path if path.is_dir() else path.parent).resolve()
    ledger, lone_coco = Ledger(out), out / LONE_COCO
    if not path.is_dir():
        return (out / "coco", lone_coco) if path.name == LONE_COCO and out / "coco" in _format_folders(out) else None
    if not holds_only_pre_labels(out):
        return None
    folders = _format_folders(out)
    choices = [folder for folder in folders if requested in (None, folder.name)] or folders
    corrected = _corrected(choices, ledger)
    if out / "coco" in choices and lone_coco.is_file() and not ledger.vouches_for(lone_coco):
        corrected.append(lone_coco)
    if len(corrected) > 1:
        raise InputError(f"{' and '.join(map(str, corrected))} have each been changed. Point data= at the one to use.")
    chosen = (corrected or choices)[0]
    notes.append(f"These are the pre-labels in {chosen}, " + ("as corrected." if corrected else "all model-labelled."))
    return (out / "coco", lone_coco) if chosen == lone_coco else (chosen, None)


def _format_folders(out: Path) -> list[Path]:
    folders = [out / name for name in FORMATS if exists(out / name / "images")]
    return folders if folders and Ledger(out).lists(out / TO_LABEL) else []


def _corrected(folders: list[Path], ledger: Ledger) -> list[Path]:
    """Those in which a file was changed or added, or from which images were deleted."""
    counts = {folder: len(find_images(folder)) for folder in folders}
    return [
        folder
        for folder in folders
        if counts[folder] < max(counts.values())
        or not all(ledger.vouches_for(at / name, trust_times=True) for at, names in walk(folder) for name in names)
    ]

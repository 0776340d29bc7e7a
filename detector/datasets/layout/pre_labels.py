"""The folder of a `predict labels=`: a dataset for each format, among drawings that must never be read as images."""

from itertools import islice
from pathlib import Path

from detector.core.errors import InputError
from detector.core.images import IMAGE_SUFFIXES, find_images, walk
from detector.core.ledger import Ledger
from detector.datasets.layout.inventory import exists

FORMATS = ("coco", "yolo", "kitti", "label_studio")  # each has a folder of its name
TO_LABEL, LONE_COCO = "to_label.csv", "coco.json"
GAP_NAME = "unused_{}"  # holds the place of an id that no class has, in YOLO's list of names
IMAGE_FOLDER_KEY = "image_folder"  # in a COCO file's "info": where its images lie, seen from the file
_OWN_FILES = (TO_LABEL, LONE_COCO, "detections.json")
_DRAWING_SUFFIXES = {*IMAGE_SUFFIXES, ".webm"}


def holds_only_pre_labels(out: Path) -> bool:
    """Where the user's own images lie there too, they are what data= means."""
    folders = _format_folders(out)
    return bool(folders) and all(any(map(image.is_relative_to, folders)) for image in find_images(out))


def lost_its_ledger(out: Path) -> bool:
    """Whether it is such a folder without its hidden files, as in a zip, and with no labels of the user's own."""
    if not (folders := _with_images(out)) or not exists(out / TO_LABEL) or Ledger(out).lists(out / TO_LABEL):
        return False
    outside = (name for at, names in walk(out) if not any(map(at.is_relative_to, folders)) for name in names)
    return all(name in _OWN_FILES or Path(name).suffix.lower() in _DRAWING_SUFFIXES for name in outside)


def pre_labels_at(path: Path, requested: str | None, notes: list[str]) -> tuple[Path, Path | None] | None:
    """The folder and the index file to read, if `path` is such a folder or its coco.json."""
    out = (path if path.is_dir() else path.parent).resolve()
    ledger, lone_coco = Ledger(out), out / LONE_COCO
    if not path.is_dir():
        return (out / "coco", lone_coco) if path.name == LONE_COCO and out / "coco" in _format_folders(out) else None
    for copy in (out, *_lone_subfolder(out)):
        if lost_its_ledger(copy):
            return _one_format(copy, requested), None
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


def _lone_subfolder(folder: Path) -> list[Path]:
    """A zip often holds the folder itself."""
    entries = list(islice(folder.glob("[!.]*"), 2))
    return entries if len(entries) == 1 else []


def _one_format(out: Path, requested: str | None) -> Path:
    folders = _with_images(out)
    choices = [folder for folder in folders if folder.name == requested] or folders
    if len(choices) > 1:
        names = "|".join(folder.name for folder in choices)
        raise InputError(
            f"{out} holds pre-labels in several formats. Choose the corrected one with data_format={names}."
        )
    return choices[0]


def _format_folders(out: Path) -> list[Path]:
    folders = _with_images(out)
    return folders if folders and Ledger(out).lists(out / TO_LABEL) else []


def _with_images(out: Path) -> list[Path]:
    return [out / name for name in FORMATS if exists(out / name / "images")]


def _corrected(folders: list[Path], ledger: Ledger) -> list[Path]:
    """Those in which a file was changed or added, or from which images were deleted."""
    counts = {folder: len(find_images(folder)) for folder in folders}
    return [
        folder
        for folder in folders
        if counts[folder] < max(counts.values())
        or not all(ledger.vouches_for(at / name, trust_times=True) for at, names in walk(folder) for name in names)
    ]

"""Finding a user's files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from detector.core.errors import InputError
from detector.core.ledger import OWN_FOLDER, Ledger

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".tif", ".tiff", ".webp", ".bmp", ".dib", ".gif"}
    | {".heic", ".heif", ".hif", ".avif", ".jp2", ".j2k", ".jpf", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm"}
)
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN"})


def find_images(folder: Path) -> list[Path]:
    """Every image in a folder and those below it, sorted."""
    paths = (parent / name for parent, names in walk(folder) for name in names)
    return sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' sorted names. Links are followed. Hidden things are left out, and so are the
    files that detector wrote at or below `top`, until someone changes them."""
    pending: list[tuple[Path, list[Path], list[Ledger]]] = [(top, [top.resolve()], [])]
    while pending:
        folder, trail, ledgers = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = [e for e in scan if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]
            subfolders = {entry.name for entry in entries if entry.is_dir()}
        except OSError as error:
            raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from None
        # A broken link counts as a file, so that whoever opens it reports it.
        names = sorted({entry.name for entry in entries if entry.is_file() or entry.is_symlink()} - subfolders)
        ledgers = [*ledgers, Ledger(folder)] if (folder / OWN_FOLDER).is_dir() else ledgers
        for ledger in ledgers:
            names = [name for name in names if not ledger.vouches_for(folder / name, trust_times=True)]
        yield folder, names
        for name in sorted(subfolders, reverse=True):
            target = (folder / name).resolve()
            if not any(visited.is_relative_to(target) for visited in trail):
                pending.append((folder / name, [*trail, target], ledgers))

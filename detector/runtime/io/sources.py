"""What `source=` names: image files, videos or a camera."""

import glob
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from detector.core.errors import InputError
from detector.core.images import IMAGE_SUFFIXES, walk
from detector.core.ledger import OWN_FOLDER, Ledger

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".avi", ".flv", ".m2ts", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".ogv", ".webm", ".wmv"}
)
MOST_KINDS, MOST_NAMED = 20, 8  # of the files that are left out: suffixes, and names for each


@dataclass(frozen=True)
class Source:
    path: Path
    name: Path  # unique among the sources; results are written under it
    camera: int | None = None

    @property
    def is_video(self) -> bool:
        return self.camera is not None or self.path.suffix.lower() in VIDEO_SUFFIXES


def find_sources(text: str) -> tuple[list[Source], list[Path]]:
    """The sources, and the files beside them that are left out. Our own unchanged outputs are in neither list."""
    path = Path(text).expanduser()
    if path.is_file():
        return [Source(path, Path(path.name))], []
    if path.is_dir():
        root, files = path, [folder / name for folder, names in walk(path) for name in names]
    elif text.isdecimal():
        return [Source(Path(f"camera {text}"), Path(f"camera-{text}.mp4"), int(text))], []
    else:
        matches = {Path(os.path.abspath(match)) for match in glob.glob(str(path), recursive=True)}  # noqa: PTH100, PTH207
        if not matches:
            raise InputError(f"The source {text} does not exist, and matches no file.")
        files = _without_our_outputs([match for match in matches if not match.is_dir()])
        root = Path(os.path.commonpath({file.parent for file in files or matches}))
    suffixes = IMAGE_SUFFIXES | VIDEO_SUFFIXES
    sources = [Source(file, file.relative_to(root)) for file in sorted(files) if file.suffix.lower() in suffixes]
    left_out = [file.relative_to(root) for file in sorted(files) if file.suffix.lower() not in suffixes]
    if not sources:
        problem = f"The source {text} holds no images or videos, apart from any that detector itself wrote."
        raise InputError(f"{problem}\n{describe_left_out(left_out)}" if left_out else problem)
    return sources, left_out


def describe_left_out(files: Sequence[Path]) -> str:
    by_suffix: dict[str, list[str]] = {}
    for file in files:
        by_suffix.setdefault(file.suffix.lower(), []).append(str(file))
    lines = [", ".join(_first(names, MOST_NAMED)) for names in by_suffix.values()]
    return "\n  ".join(["Left out, as not images or videos that detector reads:", *_first(lines, MOST_KINDS)])


def _first(items: list[str], count: int) -> list[str]:
    return items if len(items) <= count else [*items[:count], f"and {len(items) - count:,} more"]


def _without_our_outputs(files: list[Path]) -> list[Path]:
    folders = {above for parent in {file.parent for file in files} for above in (parent, *parent.parents)}
    ledgers = {folder: Ledger(folder) for folder in folders if (folder / OWN_FOLDER).is_dir()}
    return [
        file
        for file in files
        if not any(ledgers[above].vouches_for(file, trust_times=True) for above in file.parents if above in ledgers)
    ]

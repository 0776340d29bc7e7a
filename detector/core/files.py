"""Writing files whole or not at all, and choosing where they go."""

import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detector.core.errors import InputError

RUNS = Path("runs")
PACKAGE = Path(__file__).resolve().parents[1]
# A wheel ships the configs inside the package; a checkout has them beside it.
CONFIGS = PACKAGE / "configs" if (PACKAGE / "configs").is_dir() else PACKAGE.parent / "configs"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "detector"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a draft's path; the draft takes the real name only if the block succeeds."""
    draft = path.with_name(f".draft-{os.getpid()}-{path.name}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")


def output_folder(requested: Path | None, command: str) -> Path:
    """Create the folder that the user named, or else the first free one of runs/COMMAND, runs/COMMAND-2..."""
    if requested is not None:
        return make_folder(requested)
    make_folder(RUNS)
    for number in itertools.count(1):
        folder = RUNS / (command if number == 1 else f"{command}-{number}")
        try:
            folder.mkdir()
        except FileExistsError:
            continue
        break
    return folder


def make_folder(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot create the folder {folder}: {error.strerror}. Choose another out=.") from None
    return folder

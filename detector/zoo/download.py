"""A published detector's file: from the user's own folder, from the cache, or downloaded into the cache once."""

import functools
import os
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen

from filelock import FileLock

from detector.core.console import progress_bar, say
from detector.core.errors import InputError, first_line
from detector.core.files import cache_folder, sha256_of
from detector.zoo.catalogue import Published

WEIGHTS_ENV, MIRROR_ENV = "DETECTOR_WEIGHTS", "DETECTOR_MIRROR"
RELEASES = "https://github.com"
TIMEOUT = 8  # seconds of silence, while connecting or reading
CHUNK = 1 << 16


def fetch(model: Published) -> Path:
    _say_licence_once(model)
    if file := on_disk(model):
        return file
    file, url = _cached(model), f"{os.environ.get(MIRROR_ENV, RELEASES).rstrip('/')}/{model.address}"
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{file}.lock"):
            if not on_disk(model):  # another process may have been quicker
                _download(url, file, model.sha256)
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(
            f"Could not download {url}: {first_line(error)}\n"
            f"Try again, or put {model.file_name} in a folder and name that in the environment variable {WEIGHTS_ENV}."
        ) from None
    return file


def on_disk(model: Published) -> Path | None:
    """The user's own files are taken as they are. A cached one counts only while it is intact."""
    if (folder := os.environ.get(WEIGHTS_ENV)) and (own := Path(folder, model.file_name).expanduser()).is_file():
        return own
    cached = _cached(model)
    return cached if cached.is_file() and sha256_of(cached) == model.sha256 else None


@functools.cache
def _say_licence_once(model: Published) -> None:
    say(f"{model.name} is published by {model.publisher} under the {model.licence} licence.")


def _cached(model: Published) -> Path:
    return cache_folder() / "weights" / model.file_name


def _download(url: str, file: Path, sha256: str) -> None:
    say(f"Downloading {url} to {file.parent}")
    draft = file.with_name(f".draft-{file.name}")
    try:
        with urlopen(url, timeout=TIMEOUT) as response, draft.open("wb") as output, progress_bar() as bar:
            size = int(response.headers.get("Content-Length", 0))
            task = bar.add_task(f"{file.name} (KiB)", total=size >> 10 or None)
            while chunk := response.read(CHUNK):
                output.write(chunk)
                bar.update(task, completed=output.tell() >> 10)
        if sha256_of(draft) != sha256:
            raise ValueError("what arrived is not the published file, as its SHA-256 differs.")
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)

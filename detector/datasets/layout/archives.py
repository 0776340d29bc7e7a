"""A zipped dataset, unpacked once into the cache."""

import hashlib
import os
import re
import shutil
import stat
import time
import zipfile
import zlib
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from detector.core import console
from detector.core.errors import InputError, first_line
from detector.core.files import cache_folder, make_folder

MAX_FILES = 2_000_000
MAX_BYTES = 100_000_000_000
MAX_EXPANSION, ALWAYS_ALLOWED_BYTES = 100, 100_000_000
MAX_PATH_BYTES, MAX_DEPTH = 1024, 32
KEPT_SECONDS = 30 * 24 * 3600  # after a copy's last use
_IS_ENCRYPTED, _HAS_UTF8_NAME = 0x1, 0x800
_UNPACK_IT = "Unpack it yourself, and point data= at the folder."

Members = dict[str, zipfile.ZipInfo]  # by their paths in the unpacked folder


def unpacked(path: Path, notes: list[str] | None = None) -> Path:
    """The folder that holds a zip's files. Any other path is given back as it is."""
    if path.suffix.lower() != ".zip" or not path.is_file():
        return path
    try:
        with zipfile.ZipFile(path) as archive:
            folder = _cached(archive, _members(archive, path), path)
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is no zip file: {first_line(error)}.") from None
    except OSError as error:
        raise InputError(f"Cannot unpack {path} into {cache_folder()}: {error.strerror}.") from None
    if notes is not None:
        notes.append(f"{path} is read from its unpacked copy, {folder}")
    return folder


def _members(archive: zipfile.ZipFile, path: Path) -> Members:
    """The files to unpack. Every limit is checked here, before a byte is written."""
    if len(archive.infolist()) > MAX_FILES:
        raise InputError(f"{path} holds {len(archive.infolist()):,} files, over the limit of {MAX_FILES:,}.")
    members: Members = {}
    for member in archive.infolist():
        name = _name_of(member)
        if name.endswith("/"):
            continue
        parts = [part for part in name.split("/") if part not in ("", ".")]
        if name.startswith("/") or not parts or ".." in parts or re.match("[A-Za-z]:", name):
            raise InputError(f"{path} holds {name!r:.100}, which leads out of its folder, so it is not unpacked.")
        if any(part.startswith(".") or part == "__MACOSX" for part in parts):
            continue
        first = members.setdefault("/".join(parts), member)
        if fault := "is there twice" if first.CRC != member.CRC else _fault(member, parts):
            raise InputError(f"In {path}, {name!r:.100} {fault}. {_UNPACK_IT}")
    # zipfile reads no more of a member than its stated size, so the stated sizes can be trusted.
    size = sum(member.file_size for member in members.values())
    limit = min(MAX_BYTES, max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size))
    if size > limit:
        raise InputError(f"{path} would unpack to {size:,} bytes, over its limit of {limit:,}. {_UNPACK_IT}")
    return members


def _name_of(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 names without saying so, and PowerShell writes backslashes."""
    name = member.filename
    if not member.flag_bits & _HAS_UTF8_NAME:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")


def _fault(member: zipfile.ZipInfo, parts: list[str]) -> str | None:
    if stat.S_ISLNK(member.external_attr >> 16):
        return "is a link"
    if member.flag_bits & _IS_ENCRYPTED:
        return "needs a password"
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # The others take unbounded memory.
        return "is compressed with another method than deflate"
    if len(parts) > MAX_DEPTH or len("/".join(parts).encode()) > MAX_PATH_BYTES:
        return f"has a path of over {MAX_PATH_BYTES:,} bytes or {MAX_DEPTH} parts"
    return None


def _cached(archive: zipfile.ZipFile, members: Members, path: Path) -> Path:
    """The copy is known by the zip's content, so a moved zip is not unpacked again and a changed one is."""
    listing = sorted((name, member.file_size, member.CRC) for name, member in members.items())
    home = make_folder(cache_folder() / "archives" / hashlib.sha256(ascii(listing).encode()).hexdigest()[:16])
    folder, draft = home / "files", home / "draft"
    os.utime(home)
    _remove_unused(home.parent)
    with FileLock(home / "lock"):
        if not folder.is_dir() or not all(_is_whole(folder / name, member) for name, member in members.items()):
            for stale in (folder, draft):
                shutil.rmtree(stale, ignore_errors=True)
            try:
                _extract(archive, members, make_folder(draft), path)
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
    return folder


def _remove_unused(archives: Path) -> None:
    """Each change to a zip leaves a whole copy behind."""
    for copy in [*archives.glob("*/files"), *archives.glob("*/draft")]:
        with suppress(OSError):  # Another command may have it.
            if time.time() - copy.parent.stat().st_mtime > KEPT_SECONDS:
                with FileLock(copy.with_name("lock"), timeout=0):
                    shutil.rmtree(copy)


def _is_whole(file: Path, member: zipfile.ZipInfo) -> bool:
    """Programs that clean caches delete single files, and a lost label file would pass for a background."""
    try:
        return file.stat().st_size == member.file_size
    except OSError:
        return False


def _extract(archive: zipfile.ZipFile, members: Members, folder: Path, path: Path) -> None:
    size, free = sum(member.file_size for member in members.values()), shutil.disk_usage(folder).free
    if size > free:
        raise InputError(
            f"{path} would unpack to {size:,} bytes, and {cache_folder()} has room for {free:,}. "
            "Set XDG_CACHE_HOME to a folder on a larger disk."
        )
    for name, member in console.track(members.items(), "Unpacking", len(members)):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with archive.open(member) as content, (folder / name).open("xb") as copy:
            shutil.copyfileobj(content, copy)

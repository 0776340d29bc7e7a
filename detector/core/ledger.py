"""The record of what detector has written in a folder, by which it tells its own files from the user's."""

import hashlib
import json
import os
import threading
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from detector.core.files import sha256_of

OWN_FOLDER = ".detector"
MOST_LINES = 16  # for one name. A file that is written more often, such as a camera's latest picture, gets a note


class Entry(NamedTuple):
    size: int
    modified_ns: int
    sha256: str


class Ledger:
    """A line is appended for each file, so several commands can share a ledger, and a kill loses nothing."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / OWN_FOLDER / "written.jsonl"
        self._entries: dict[str, list[Entry]] = defaultdict(list)
        self._bytes_read = 0

    def record(self, path: Path, content: Path) -> None:
        """Note that `path` is about to get the bytes of the file `content`."""
        status = content.stat()
        name, entry = self._name(path), Entry(status.st_size, status.st_mtime_ns, sha256_of(content))
        self._file.parent.mkdir(exist_ok=True)
        if len(self._entries.get(name, ())) >= MOST_LINES:
            draft = self._note(path, f"{os.getpid()}-{threading.get_native_id()}")
            draft.write_text(json.dumps([*self._latest(path), entry][-MOST_LINES:]))
            draft.replace(self._note(path, "latest"))
            return
        with self._file.open("a", encoding="ascii") as file:
            file.write(f"\n{json.dumps([name, *entry])}")  # the break first, in case a full disk cut the last line

    def record_growing(self, path: Path) -> None:
        """Note the size and time of a file that is still being written, in place of the last such note."""
        note = self._note(path, "growing")
        with note.open("r+b" if note.exists() else "wb") as file:  # never empty, whenever a kill comes
            file.write(_stamp(path))

    def lists(self, path: Path) -> bool:
        return bool(self._entries_of(path))

    def vouches_for(self, path: Path, trust_times: bool = False) -> bool:
        """Whether the file holds what we wrote. `trust_times` spares reading one of the recorded size and time."""
        entries = self._entries_of(path)
        if not entries or path.is_symlink() or not path.is_file():
            return False
        status, note = path.stat(), self._note(path, "growing")
        entries = [entry for entry in entries if entry.size == status.st_size]
        if trust_times and any(entry.modified_ns == status.st_mtime_ns for entry in entries):
            return True
        if entries and sha256_of(path) in {entry.sha256 for entry in entries}:
            return True
        return note.is_file() and note.read_bytes() == _stamp(path)

    def _note(self, path: Path, kind: str) -> Path:
        return self._file.with_name(f"{hashlib.sha256(os.fsencode(self._name(path))).hexdigest()[:16]}.{kind}")

    def _latest(self, path: Path) -> list[Entry]:
        try:
            return [Entry(*entry) for entry in json.loads(self._note(path, "latest").read_bytes())]
        except (FileNotFoundError, ValueError, TypeError):
            return []

    def _entries_of(self, path: Path) -> list[Entry]:
        if self._file.is_file() and self._file.stat().st_size > self._bytes_read:
            self._read_new_lines()
        entries = self._entries.get(self._name(path), [])
        return entries + self._latest(path) if len(entries) >= MOST_LINES else entries

    def _read_new_lines(self) -> None:
        with self._file.open("rb") as file:
            file.seek(self._bytes_read)
            lines = file.read()
            read_up_to = file.tell()
        for line in lines.splitlines():
            try:
                name, *entry = json.loads(line)
                self._entries[name].append(Entry(*entry))
            except (ValueError, TypeError):
                continue  # its file then counts as the user's, which is the safe side
        self._bytes_read = read_up_to

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()


def _stamp(path: Path) -> bytes:
    status = path.stat()
    return b"%020d %020d" % (status.st_size, status.st_mtime_ns)

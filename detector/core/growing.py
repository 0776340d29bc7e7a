"""Files that are written for hours, and so cannot wait in a draft for their end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from detector.core.errors import InputError
from detector.core.ledger import Ledger
from detector.core.outputs import Outputs

FLUSH_SECONDS = 0.5
MOST_BYTES_HASHED = 1 << 30  # hashing a day's video would hold up Ctrl-C for minutes


class FileFull(InputError):
    """A growing file can take no more."""

    def __init__(self, path: Path, cause: OSError) -> None:
        super().__init__(f"Cannot write {path} to its end: {cause.strerror}. What was written so far is kept.")
        self.path = path


class GrowingFile:
    """A file that is whole after every flush, so it can be read meanwhile, and a kill loses only the last moment."""

    def __init__(self, path: Path, file: FileIO, ledger: Ledger, length: int, ending: bytes) -> None:
        self._path, self._file, self._ledger = path, file, ledger
        self._ending = self._written_ending = ending
        self._written, self._pending, self._flushed_at = length, bytearray(), time.monotonic()
        self._failure: FileFull | None = None

    @property
    def length(self) -> int:
        """Where the next piece will start."""
        return self._written + len(self._pending)

    def append(self, piece: bytes, ending: bytes = b"") -> bool:
        """A piece reaches the file whole or not at all. Gives whether this one is there already.

        `ending` follows it until the next piece comes, as a JSON array's bracket must.
        """
        self._pending += piece
        self._ending = ending
        if is_due := time.monotonic() - self._flushed_at >= FLUSH_SECONDS:
            self.flush()
        return is_due

    def overwrite(self, position: int, content: bytes) -> None:
        self._write(position, content)
        self._ledger.record_growing(self._path)

    def flush(self) -> None:
        pending, self._pending, self._flushed_at = self._pending, bytearray(), time.monotonic()
        if self._failure:
            raise self._failure
        try:
            self._write(self._written, pending + self._ending)
            self._written, self._written_ending = self._written + len(pending), self._ending
        except OSError as error:
            self._failure = FileFull(self._path, error)
            self._write(self._written, self._written_ending)
            raise self._failure from None
        finally:
            self._file.truncate(self._written + len(self._written_ending))
            self._ledger.record_growing(self._path)

    def _write(self, position: int, content: bytes | bytearray) -> None:
        self._file.seek(position)
        rest = memoryview(content)
        while rest:
            rest = rest[self._file.write(rest) :]


@contextmanager
def growing_file(outputs: Outputs, path: Path, start: bytes = b"", ending: bytes = b"") -> Iterator[GrowingFile]:
    """The file has its name at once, and keeps it whatever happens."""
    outputs.write_bytes(path, start + ending)
    ledger = Ledger(outputs.folder)
    with FileIO(path, "r+") as file:
        growing = GrowingFile(path, file, ledger, len(start), ending)
        try:
            yield growing
        finally:
            growing.flush()
    if growing.length <= MOST_BYTES_HASHED:
        ledger.record(path, path)

"""Files that are written for hours, and so cannot wait in a draft for their end."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from detector.core.errors import InputError
from detector.core.ledger import Ledger
from detector.core.outputs import Outputs

FLUSH_SECONDS = 0.5
MOST_BYTES_HASHED = 1 << 30  # hashing a day's video would hold up Ctrl-C for minutes


class GrowingFile:
    """A file that is whole after every flush, so that it can be read meanwhile and a kill loses only the last moment."""

    def __init__(self, path: Path, file: FileIO, ledger: Ledger, length: int, ending: bytes) -> None:
        self._path, self._file, self._ledger, self._ending = path, file, ledger, ending
        self._written, self._pending, self._flushed_at = length, bytearray(), time.monotonic()

    @property
    def length(self) -> int:
        """Where the next piece will start."""
        return self._written + len(self._pending)

    def append(self, piece: bytes) -> None:
        """A piece reaches the file whole or not at all."""
        self._pending += piece
        if time.monotonic() - self._flushed_at >= FLUSH_SECONDS:
            self.flush()

    def overwrite(self, position: int, content: bytes) -> None:
        self._write(position, content)
        self._ledger.record_growing(self._path)

    def flush(self) -> None:
        pending, self._pending, self._flushed_at = self._pending, bytearray(), time.monotonic()
        try:
            self._write(self._written, pending + self._ending)
        except OSError as error:
            self._file.truncate(self._written)
            with suppress(OSError):
                self.overwrite(self._written, self._ending)
            raise InputError(f"Cannot write {self._path}: {error.strerror}. What was written so far is kept.") from None
        self._written += len(pending)
        self._ledger.record_growing(self._path)

    def _write(self, position: int, content: bytes | bytearray) -> None:
        self._file.seek(position)
        rest = memoryview(content)
        while rest:
            rest = rest[self._file.write(rest) :]


@contextmanager
def growing_file(outputs: Outputs, path: Path, start: bytes = b"", ending: bytes = b"") -> Iterator[GrowingFile]:
    """The file has its name at once. `ending` always follows the last piece, as a JSON array's bracket must."""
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

"""How every command writes: whole files only, and never over one that is the user's."""

import itertools
import json
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from detector.core.errors import InputError
from detector.core.files import make_folder
from detector.core.ledger import OWN_FOLDER, Ledger
from detector.core.urls import is_url, shown

RUNS = Path("runs")


class NameTaken(InputError):
    """Another command is writing under this name."""


class Outputs:
    """A folder that a command writes into. It replaces only what detector wrote there and nobody has changed.

    Every path given to it lies inside `folder`, as in `outputs.folder / "metrics.json"`. It can be pickled, and
    used from several threads.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._ledger = Ledger(folder)

    @classmethod
    def create(cls, requested: Path | None, command: str) -> Self:
        """The folder that the user named, or else a new one: runs/COMMAND, runs/COMMAND-2 and so on."""
        if is_url(str(requested)):
            raise InputError(f"out= takes a folder on this machine, and not a URL such as {shown(str(requested))}.")
        if requested is not None:
            return cls(make_folder(requested))
        make_folder(RUNS)
        for name in _numbered(command):
            try:
                (RUNS / name).mkdir()
            except FileExistsError:
                continue
            break
        return cls(RUNS / name)

    def is_ours(self, path: Path) -> bool:
        """Whether detector wrote this file, and it has not changed since."""
        return self._ledger.vouches_for(path)

    def require_replaceable(self, paths: Iterable[Path]) -> None:
        """Refuse if any of these is the user's. Writing checks again; call this first, so that no work is wasted."""
        for path in paths:
            if os.path.lexists(path) and not self.is_ours(path):
                reason = "has changed since detector wrote it" if self._ledger.lists(path) else "is not detector's own"
                raise InputError(f"{path} {reason}, so it is not replaced. Choose another out=, or move it away.")

    def adopt(self, path: Path) -> None:
        """Count an existing file as ours, when its content proves that it is, unless we know that it was changed."""
        if path.is_file() and not self._ledger.lists(path):
            self._ledger.record(path, path)

    @contextmanager
    def reserved(self, name: str) -> Iterator[None]:
        """Keep every other command from reserving this name here. The system ends it if the process is killed."""
        from filelock import FileLock, Timeout

        lock = FileLock(make_folder(self.folder / OWN_FOLDER) / f"{name}.lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise NameTaken(
                f"Another detector command is writing {name} in {self.folder}. Wait for it, or choose another out=."
            ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def new_file(
        self, stem: str, suffix: str, companions: Callable[[Path], Iterable[Path]] = lambda _: ()
    ) -> Iterator[Path]:
        """Reserve the first of STEM.SUFFIX, STEM-2.SUFFIX... that is not there, and whose companions may be written."""
        with ExitStack() as reservation:
            for name in _numbered(stem):
                path = self.folder / f"{name}{suffix}"
                try:
                    reservation.enter_context(self.reserved(path.name))
                except NameTaken:
                    continue
                in_the_way = any(os.path.lexists(each) and not self.is_ours(each) for each in companions(path))
                if not os.path.lexists(path) and not in_the_way:
                    break
                reservation.close()
            yield path

    @contextmanager
    def draft(self, path: Path) -> Iterator[Path]:
        """Yield a hidden path with the same suffix. It takes the real name only if the block succeeds."""
        self.require_replaceable([path])
        make_folder(path.parent)
        draft = path.with_name(f".draft-{os.getpid()}-{threading.get_native_id()}-{path.name[-64:]}")
        try:
            yield draft
            self.require_replaceable([path])  # a long job gives the user time to put a file there
            self._ledger.record(path, draft)
            draft.replace(path)
        except OSError as error:
            if error.filename not in (None, str(draft)):
                raise
            raise InputError(f"Cannot write {path}: {error.strerror or error}.") from None
        finally:
            draft.unlink(missing_ok=True)

    def write_bytes(self, path: Path, content: bytes | memoryview) -> None:
        with self.draft(path) as draft:
            draft.write_bytes(content)

    def write_text(self, path: Path, text: str) -> None:
        self.write_bytes(path, text.encode(errors="backslashreplace"))

    def write_json(self, path: Path, content: object) -> None:
        self.write_text(path, json.dumps(content, indent=2, ensure_ascii=False) + "\n")

    def remove(self, path: Path) -> None:
        """Delete a file that is out of date, if it is ours."""
        if self.is_ours(path):
            path.unlink()


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))

"""What the terminal shows. Everything passed here is plain text, never markup."""

import shlex
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from rich.progress import Progress

Item = TypeVar("Item")


def say(message: str) -> None:
    print(_printable(message), flush=True)


def warn(message: str) -> None:
    print(f"Warning: {message}", file=sys.stderr, flush=True)


def _printable(text: str) -> str:
    """A console may lack a class name's letters, and no console has those of a file name that is not valid text."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    text = text if encoding.lower().startswith("utf") else text.replace("×", "x")
    return text.encode(encoding, "backslashreplace").decode(encoding)


def command_line(command: str, **keys: object) -> str:
    """A command that can be pasted into a shell."""
    return " ".join(["detector", command, *(f"{key}={shlex.quote(str(value))}" for key, value in keys.items())])


def show_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows with the first column to the left and the others to the right."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(_printable(title), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(_printable(str(cell)) for cell in row))
    Console(markup=False, highlight=False, emoji=False).print(table)


def progress_bar() -> "Progress":
    """A bar that leaves nothing behind, and draws nothing into a pipe or a log."""
    from rich import get_console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    console = get_console()
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        transient=True,
        refresh_per_second=2,
        disable=not (console.is_terminal or console.is_jupyter),
    )


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=_printable(description))

"""A CSV file as spreadsheets save it: any of the usual separators, perhaps under a title, with decimal commas."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from detector.core.errors import InputError
from detector.datasets.parsing.documents import read_text
from detector.datasets.parsing.values import number

SEPARATORS = ",;\t|"
_THOUSANDS_OR_DECIMALS = re.compile(r"\s*-?[1-9]\d{0,2},\d{3}\s*")


def numbered_cells(text: str, separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not blank, each with the number of the line on which it ends."""
    rows = csv.reader(text.splitlines(keepends=True), delimiter=separator, skipinitialspace=True, strict=strict)
    return ((rows.line_num, row) for row in rows if "".join(row).strip())


def read_cells(file: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    """Strictly, because a quotation mark that is left open would swallow the rows below it."""
    line = 0
    try:
        for line, row in numbered_cells(read_text(file), separator, strict=True):
            yield line, row
    except csv.Error as error:
        raise InputError(f"{file}, after line {line}: {error}. A quotation mark may be left open.") from None


def cell_number(cell: str, separator: str) -> float:
    """A spreadsheet separates cells with semicolons when its language has decimal commas."""
    if "," not in cell:
        return number(cell)
    if separator != ";" and _THOUSANDS_OR_DECIMALS.fullmatch(cell):
        raise ValueError(f"the comma in {cell!r} could mark thousands or decimals; save the numbers without commas")
    return number(cell.replace(",", ".") if cell.count(",") == 1 and "." not in cell else cell)

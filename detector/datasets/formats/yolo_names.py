"""The names behind YOLO's class ids, from wherever a tool has put them."""

from pathlib import Path
from typing import Any, NamedTuple

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.formats.yolo_index import Index, as_path, read_index, resolve
from detector.datasets.layout.image_finder import shared_length
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.documents import numbered_lines, read_head, read_json, read_text
from detector.datasets.parsing.values import class_name, number

_TEXT_FILES = ("classes.txt", "_classes.txt", "labels.txt", "names.txt", "class_names.txt", "label_list.txt")
_SUFFIXES = (".names", ".labels")


class Names(NamedTuple):
    source: Path
    by_id: dict[int, str]


def class_id(text: Any) -> int:
    value = number(text)
    if value < 0 or not value.is_integer():
        raise ValueError(f"the class id {text} is not a whole number from 0 up")
    return int(value)


def find_names(index: Index | None, inventory: Inventory) -> list[Names]:
    """The index file's names, or else those of every names file: LabelImg keeps one in each folder."""
    findings = inventory.findings
    if index and (names := _from_index(index, findings)):
        for file in _names_files(inventory.files(".txt", *_SUFFIXES), inventory):
            if file != names.source and read_head(file).split()[:20] != " ".join(names.by_id.values()).split()[:20]:
                findings.warn(f"Names files that differ from {names.source.name}", file)
        return [names]
    inventory.include(inventory.root)
    if files := _names_files(inventory.files(".txt", *_SUFFIXES), inventory):
        return [_from_names_file(file, findings) for file in files]
    above = inventory.root.parent / "data.yaml"  # data= names one split of an export
    if above.is_file() and (names := _from_index(read_index(above), findings)):
        findings.notes.append(f"The class names are those of {above}")
        return [names]
    return []


def names_in(files: list[Path], index: Index | None, inventory: Inventory) -> Names | None:
    """The names that one folder gives, by its index file or else by one of its files."""
    unreported = Findings()
    from_files = (_from_names_file(file, unreported) for file in _names_files(files, inventory))
    return (_from_index(index, unreported) if index else None) or next(from_files, None)


def nearest_names(candidates: list[Names], folder: Path) -> Names:
    def nearness(names: Names) -> tuple[int, int]:
        return shared_length(names.source.parent.parts, folder.parts), -len(names.source.parts)

    best = max(candidates, key=nearness)
    for other in candidates:
        if nearness(other) == nearness(best) and other.by_id != best.by_id:
            raise InputError(f"{best.source} and {other.source} name the classes differently. Remove one.")
    return best


def _names_files(files: list[Path], inventory: Inventory) -> list[Path]:
    named = (file for file in files if (name := file.name.lower()) in _TEXT_FILES or name.endswith(_SUFFIXES))
    return [file for file in named if file.suffix.lower() in _SUFFIXES or not inventory.images.has(file.stem)]


def _from_names_file(file: Path, findings: Findings) -> Names:
    return _from_label_studio(file.with_name("notes.json")) or _from_lines(file, findings)


def _from_index(index: Index, findings: Findings) -> Names | None:
    written = index.settings.get("names")
    if isinstance(written, str):
        file = resolve(as_path(written), index.file.parent, index.file.parent)
        if file is None and index.file.suffix != ".data":
            raise InputError(f"{index.file}: names must be a list, as in [cat, dog], or the path of a file.")
        return _from_lines(file, findings) if file else None
    if not written:
        return None
    names = numbered_names(index.file, written.items() if isinstance(written, dict) else enumerate(written))
    count = index.settings.get("nc")
    if isinstance(count, str) and count != str(len(names.by_id)):
        findings.notes.append(f"{index.file.name} says nc: {count}, but has {len(names.by_id)} names, which are used.")
    return names


def _from_lines(file: Path, findings: Findings) -> Names:
    lines = list(numbered_lines(read_text(file)))
    if lines and lines[-1][0] != len(lines):
        findings.warn("Names files whose blank lines were not counted as classes", file)
    return numbered_names(file, enumerate(line for _, line in lines))


def _from_label_studio(notes: Path) -> Names | None:
    """It states the ids, which need not be the line numbers of the classes.txt beside it."""
    if '"categories"' not in read_head(notes):
        return None
    try:
        return numbered_names(
            notes, [(category["id"], category["name"]) for category in read_json(notes)["categories"]]
        )
    except (KeyError, TypeError):
        raise InputError(f'{notes}: each of the "categories" needs an id and a name.') from None


def numbered_names(file: Path, pairs: Any) -> Names:
    try:
        return Names(file, dict(sorted((class_id(key), class_name(name)) for key, name in pairs)))
    except ValueError as error:
        raise InputError(f"{file}, in the names: {error}.") from None

"""Which names, and which index file, hold for each folder of YOLO labels when several exports are read as one."""

from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from detector.core.errors import InputError
from detector.datasets.formats.yolo_index import SUFFIXES, Index, index_files, read_index
from detector.datasets.formats.yolo_names import Names, find_names, names_in, nearest_names
from detector.datasets.layout.inventory import Inventory
from detector.datasets.parsing.raw_labels import LabelledImage
from detector.datasets.parsing.values import caseless

EXPORT_DEPTH = 3  # how far above its labels an export's own folder may be


class Export(NamedTuple):
    """What holds for the label files of one folder."""

    names: Names | None
    own_names: Names | None  # those that came with the labels, where an index file further up has names too
    has_keypoints: bool  # by its index file
    index_file: Path | None


class Exports:
    def __init__(self, indexes: list[Index], inventory: Inventory) -> None:
        self._inventory = inventory
        self._of_place: dict[Path, tuple[Index | None, Names | None]] = {}
        self._of_folder: dict[Path, Export] = {}
        self._are_side_by_side = len(indexes) > 1
        self._outer_index = None if self._are_side_by_side else next(iter(indexes), None)
        self._outer_names = [] if self._are_side_by_side else find_names(self._outer_index, inventory)

    def of(self, folder: Path) -> Export:
        if folder not in self._of_folder:
            self._of_folder[folder] = self._look_up(folder)
        return self._of_folder[folder]

    @cached_property
    def text_files(self) -> dict[Path | None, list[Path]]:
        """Each export's text files, by its index file."""
        files: dict[Path | None, list[Path]] = defaultdict(list)
        for folder, in_folder in self._inventory.by_folder(".txt").items():
            files[self._index_file(folder)] += in_folder
        return files

    def stated_ids(self) -> dict[str, int]:
        """Each name's id, unless the exports number their classes in different ways."""
        first, *others = [export.names.by_id for export in self._of_folder.values() if export.names] or [{}]
        return {name: id_ for id_, name in reversed(first.items())} if all(each == first for each in others) else {}

    def class_names(self) -> list[str]:
        """The outer names come first. With yolo_names=own, those that no export uses are no classes."""
        used = [export.names for export in self._of_folder.values() if export.names]
        lists = {names.source: list(names.by_id.values()) for names in self._outer_names + used}
        for source, listed in lists.items():
            if len(set(listed)) < len(listed):
                self._inventory.findings.warn(
                    "Files that give several ids one name, which makes them one class", source
                )
        in_use = {name for names in used for name in names.by_id.values()}
        is_own = self._inventory.options.yolo_names == "own"
        return [name for listed in lists.values() for name in listed if name in in_use or not is_own]

    def doubt_joined_names(self, images: list[LabelledImage]) -> None:
        """Joining exports in one data.yaml does not renumber their labels, though the user may have done so."""
        differing = {
            folder: (export.names, export.own_names)
            for folder, export in self._of_folder.items()
            if export.names and export.own_names and export.names.by_id != export.own_names.by_id
        }
        if not differing or self._inventory.options.yolo_names:
            return
        used: dict[Path, set[str]] = defaultdict(set)
        for image in images:
            if pair := differing.get(image.labels.source.parent):
                used[pair[1].source].update(box.name for box in image.labels.boxes)
        exported = (export.own_names or export.names for export in self._of_folder.values())
        numberings = {tuple(names.by_id.items()) for names in exported if names}
        for joined, own in {own.source: (joined, own) for joined, own in differing.values()}.values():
            ids = {id_ for id_, name in joined.by_id.items() if name in used[own.source]}
            if problem := _contradiction(joined, own, ids, is_alone=len(numberings) == 1):
                self._inventory.findings.doubt(
                    problem,
                    "If its labels are as they were exported, set yolo_names=own. "
                    f"If they are numbered as in {joined.source}, set yolo_names=joined.",
                )

    def _look_up(self, folder: Path) -> Export:
        outer = self._outer_index
        own_index, own_names = self._exported_with(folder)
        names = nearest_names(self._outer_names, folder) if self._outer_names else None
        if self._inventory.options.yolo_names == "own" or not (outer and "names" in outer.settings):
            names = own_names or names
        if names is None and self._are_side_by_side:
            raise InputError(f"Nothing names the classes of {folder}, so it cannot be joined. Add a classes.txt there.")
        above = read_index(names.source) if names and not outer and names.source.suffix in SUFFIXES else None
        has_keypoints = any("kpt_shape" in index.settings for index in (own_index, outer, above) if index)
        return Export(names, own_names, has_keypoints, self._index_file(folder))

    def _index_file(self, folder: Path) -> Path | None:
        index = self._exported_with(folder)[0] or self._outer_index
        return index.file if index else None

    def _exported_with(self, folder: Path) -> tuple[Index | None, Names | None]:
        """The index file and the names nearest above a folder of labels, short of the outer index file."""
        for place in self._places_above(folder):
            if place not in self._of_place:
                files = self._inventory.files_in(place)
                index = next(map(read_index, index_files(files)), None)
                self._of_place[place] = index, names_in(files, index, self._inventory)
            if any(self._of_place[place]):
                return self._of_place[place]
        return None, None

    def _places_above(self, folder: Path) -> list[Path]:
        places = [folder, *folder.parents]
        if self._outer_index:
            return [place for place in places[: EXPORT_DEPTH + 1] if not self._outer_index.file.is_relative_to(place)]
        return [place for place in places if place.is_relative_to(self._inventory.root) and self._are_side_by_side]


def _contradiction(joined: Names, own: Names, used_ids: set[int], is_alone: bool) -> str | None:
    """Ids beyond an export's own names show that it was renumbered. A lone export's classes may have been renamed."""
    if not used_ids <= own.by_id.keys():
        return None
    joined_names = set(map(caseless, joined.by_id.values()))
    for id_ in sorted(used_ids):
        name = caseless(own.by_id[id_])
        if name != caseless(joined.by_id[id_]) and (name in joined_names or not is_alone):
            own_name, joined_name = own.by_id[id_], joined.by_id[id_]
            return f"{own.source} calls class {id_} '{own_name}', but {joined.source} calls it '{joined_name}'."
    return None

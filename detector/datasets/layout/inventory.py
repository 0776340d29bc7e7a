"""The files of a dataset, listed once for all the readers."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from detector.core.images import IMAGE_SUFFIXES, walk
from detector.core.ledger import OWN_FOLDER, Ledger
from detector.datasets.findings import Findings
from detector.datasets.layout.image_finder import ImageFinder
from detector.datasets.options import DatasetOptions
from detector.datasets.parsing.values import caseless

# Where commands write by default. Those of older versions hold no ledger.
_OUTPUT_FOLDER = re.compile(r"(^|/)runs/(train|check|predict|evaluate|export)(-\d+)?(/|$)")
_UNREADABLE_PICTURES = (
    *(".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".raw", ".rw2", ".srw"),  # cameras' raw files
    *(".dcm", ".dds", ".exr", ".fits", ".hdr", ".ico", ".jxl", ".pcx", ".psd", ".qoi", ".svg", ".tga", ".xcf"),
)
_MISSING = "Listed images that are missing, left out"


class Inventory:
    def __init__(self, root: Path, index: Path | None, options: DatasetOptions, findings: Findings) -> None:
        self.root = root
        self.index = index  # the file that data= named, unless it named the folder
        self.options = options
        self.findings = findings
        self.images = ImageFinder(findings)
        self.output_folders: list[Path] = []
        self._files: dict[str, dict[Path, list[Path]]] = defaultdict(dict)
        self._listed: set[Path] = set()

    def include(self, top: Path) -> None:
        """List a folder and those below it, if it exists and has not been listed."""
        if top in self._listed or not (exists(top) and top.is_dir()):
            return
        for folder, names in self._walk_without_outputs(top):
            if folder in self._listed:
                continue
            self._listed.add(folder)
            image_names = []
            for name in names:
                suffix = name[name.rfind(".") :].lower()
                if suffix in IMAGE_SUFFIXES:
                    image_names.append(name)
                else:
                    self._files[suffix].setdefault(folder, []).append(folder / name)
            if image_names:
                self.images.add(folder, image_names)

    def files_in(self, folder: Path) -> list[Path]:
        """The files of one folder that are no images. The folder need not be part of the dataset."""
        if folder in self._listed:
            return [file for by_folder in self._files.values() for file in by_folder.get(folder, ())]
        _, names = next(self._walk_without_outputs(folder)) if os.access(folder, os.R_OK) else (folder, [])
        return [folder / name for name in names if Path(name).suffix.lower() not in IMAGE_SUFFIXES]

    def suffixes(self) -> list[str]:
        """Those of the files that are no images."""
        return [suffix for suffix, by_folder in self._files.items() if by_folder]

    def by_folder(self, suffix: str) -> dict[Path, list[Path]]:
        return self._files[suffix]

    def files(self, *suffixes: str) -> list[Path]:
        return [file for suffix in suffixes for files in self._files[suffix].values() for file in files]

    def find_listed(self, references: Iterable[str], index: Path, split: str | None = None) -> dict[str, Path]:
        """The image for each path that an index file lists. Those that are nowhere are reported."""
        by_written_folder: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for reference in dict.fromkeys(references):
            written, _, name = reference.strip().replace("\\", "/").rpartition("/")
            by_written_folder[written][name].append(reference)

        found: dict[str, Path] = {}
        for written, names in by_written_folder.items():
            wanted = normalised(index.parent / written)
            if wanted not in self._listed and any(exists(wanted / name) for name in names if name):
                self.include(wanted)
            images = self.images.locate(names, wanted, hint=split or index.stem)
            found |= {reference: image for name, image in images.items() for reference in names[name]}
            for name in sorted(names.keys() - images.keys()):
                self.findings.warn(_MISSING, f"{names[name][0]} in {index}")
            if written and images and (actual := next(iter(images.values())).parent) != wanted:
                self.findings.warn("Paths resolved inside the dataset", f"{written} in {index.name} is {actual}")
        return found

    def report_left_out(self, found: int) -> None:
        """Once the reader has found what images it could."""
        for file in self.files(*_UNREADABLE_PICTURES):
            if caseless(file.stem) not in self.images.by_folder.get(file.parent, ()):  # not a JPEG's original
                self.findings.warn("Pictures of a type that cannot be read, left out; convert them to PNG", file)
        total = found + self.findings.count(_MISSING)
        self.findings.doubt_if_most(_MISSING, total, "Point data= at a folder that holds all the images.")

    def report_unlisted(self, listed: set[Path]) -> None:
        # Beside one index file lie the images of the other splits, which nobody would miss.
        folders = {image.parent for image in listed} if self.index else self.images.by_folder
        for image in self.images.within(sorted(folders)):
            if image not in listed:
                self.findings.warn("Images that no index lists, left out", image)

    def _walk_without_outputs(self, top: Path) -> Iterator[tuple[Path, list[str]]]:
        """`walk` knows the ledgers from `top` down, but a command may have written into `top` from further up."""
        above = [folder for folder in top.parents if folder.is_relative_to(self.root)]
        ledgers = [Ledger(folder) for folder in above if (folder / OWN_FOLDER).is_dir()]
        for folder, names in walk(top):
            is_default_output = _OUTPUT_FOLDER.search(folder.relative_to(top).as_posix())
            if is_default_output or (folder / OWN_FOLDER).is_dir():
                self.output_folders.append(folder)
            for ledger in ledgers:
                names = [name for name in names if not ledger.vouches_for(folder / name, trust_times=True)]
            if not is_default_output:
                yield folder, names


def exists(path: Path) -> bool:
    """`Path.exists` raises for a path into someone else's home folder, and stale paths often lead there."""
    return os.path.exists(path)  # noqa: PTH110


def normalised(path: Path) -> Path:
    """Without `..`, but with its links: labels lie beside a linked folder, not beside its target."""
    return Path(os.path.normpath(path))

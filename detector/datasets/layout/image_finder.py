"""Finding the image that a label means, when its path is stale, partial or not written at all."""

import filecmp
import operator
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import takewhile, zip_longest
from pathlib import Path

from detector.core.images import IMAGE_SUFFIXES
from detector.datasets.findings import Findings
from detector.datasets.layout.upload_names import UploadNames
from detector.datasets.parsing.values import caseless
from detector.datasets.splits import split_named, words

# Folders that say what kind of file they hold, and nothing about which part of the dataset it is.
_KIND_FOLDER = re.compile(
    r"(jpeg|png)?images?|imgs?|image_2|(yolo|voc|xml)?[_-]?(labels?|annotations?)|label_2|anns?|gt|xmls?|txts?|jsons?"
)
Address = tuple[str, ...]


def names_a_kind(folder_name: str) -> bool:
    return _KIND_FOLDER.fullmatch(caseless(folder_name)) is not None


@lru_cache(maxsize=4096)
def address(folder: Path) -> Address:
    """What `train/images`, `train/labels` and `images/train` have in common."""
    return tuple(caseless(part) for part in folder.parts if not names_a_kind(part))


def shared_length(first: Address, second: Address) -> int:
    return sum(takewhile(bool, map(operator.eq, first, second)))


class ImageFinder:
    """The dataset's images, by folder and by stem. Letter case and the suffix matter only to break ties."""

    def __init__(self, findings: Findings) -> None:
        self.by_folder: dict[Path, dict[str, list[Path]]] = {}
        self._folders_with_stem: dict[str, list[Path]] = defaultdict(list)
        self._folders_ending_in: dict[Address, list[Path]] = defaultdict(list)
        self._folders_below_address: dict[Address, list[Path]] = defaultdict(list)
        self._folders_under: dict[Path, list[Path]] = defaultdict(list)
        self._repeated_stems: set[str] = set()
        self._upload_names = UploadNames()
        self._findings = findings

    def add(self, folder: Path, names: Iterable[str]) -> None:
        held = self.by_folder[folder] = {}
        for name in names:
            held.setdefault(caseless(name.rpartition(".")[0]), []).append(folder / name)
        for stem, images in held.items():
            if stem not in self._folders_with_stem:
                self._upload_names.add(stem)
            self._folders_with_stem[stem].append(folder)
            if len(images) > 1:
                self._repeated_stems.add(stem)
        for ending in {address(folder), address(folder)[-1:]}:
            self._folders_ending_in[ending].append(folder)
        for place in (folder, *folder.parents):
            self._folders_under[place].append(folder)
        for depth in range(len(address(folder))):
            self._folders_below_address[address(folder)[:depth]].append(folder)

    def folders_under(self, place: Path) -> list[Path]:
        """The folders of images at or below a place."""
        return self._folders_under.get(place, [])

    def within(self, folders: Iterable[Path]) -> list[Path]:
        return [image for folder in folders for images in self.by_folder[folder].values() for image in images]

    def has(self, name: str) -> bool:
        return self._stem(name) in self._folders_with_stem

    def is_settled_by(self, name: str) -> bool:
        """Whether there is such an image, and no `a.png` beside an `a.jpg`."""
        return self.has(name) and self._stem(name) not in self._repeated_stems

    def locate(self, names: Iterable[str], wanted: Path, hint: str = "") -> dict[str, Path]:
        """Find images that are said to lie in one folder, or whose labels do.

        The folders most like it are tried first. One that repeats names already found is another series
        (each video has its frame 1), so it never makes up for an image that is missing.
        """
        missing: dict[str, list[str]] = defaultdict(list)
        for name in names:
            missing[self._stem(name)].append(name)
        found: dict[str, Path] = {}
        placed: dict[str, tuple[Path, tuple]] = {}
        for circle in self._circles(address(wanted), missing):
            candidates = [folder for folder in circle if self.by_folder[folder].keys() & missing.keys()]
            ranks = {folder: self._rank(folder, wanted, hint, missing) for folder in candidates}
            for folder in sorted(ranks, key=lambda folder: (ranks[folder], folder), reverse=True):
                held = self.by_folder[folder]
                if repeated := min(held.keys() & placed.keys(), default=None):
                    rival, rival_rank = placed[repeated]
                    if not same_content(rival, held[repeated][0]):
                        adds_more = not held.keys().isdisjoint(missing.keys())
                        if ranks[folder] == rival_rank or (adds_more and ranks[folder][0] == rival_rank[0]):
                            self._report_ambiguity(rival, held[repeated][0])
                        continue
                for stem in sorted(held.keys() & missing.keys()):
                    found |= {name: self._choose(name, held[stem]) for name in missing.pop(stem)}
                    placed[stem] = held[stem][0], ranks[folder]
            if not missing:
                break
        return found

    def _stem(self, name: str) -> str:
        """A name may come with its suffix or without, and `a.jpg.png` is a name too."""
        folded = caseless(name)
        stem, dot, suffix = folded.rpartition(".")
        stem = stem if dot + suffix in IMAGE_SUFFIXES else folded
        if stem in self._folders_with_stem:
            return stem
        if folded in self._folders_with_stem:
            return folded
        return self._upload_names.stem_for(stem) or folded

    def _circles(self, wanted: Address, missing: Iterable[str]) -> Iterator[Iterable[Path]]:
        """Ever more folders to look in, so that a thousand videos do not cost a million comparisons."""
        yield self._folders_ending_in.get(wanted, ())
        yield self._folders_ending_in.get(wanted[-1:], ())
        yield self._folders_below_address.get(wanted, ())
        yield self._folders_below_address.get(wanted[:-1], ())
        yield {folder for stem in missing for folder in self._folders_with_stem.get(stem, ())}

    def _rank(self, folder: Path, wanted: Path, hint: str, missing: dict[str, list[str]]) -> tuple:
        """How like the wanted folder this one is, and then how well it holds the missing names."""
        ours, theirs = address(wanted), address(folder)
        head = shared_length(ours, theirs)
        tail = shared_length(ours[::-1], theirs[::-1])
        ours, theirs = (*ours[head:], hint), theirs[head:]
        split, their_split = split_named(ours), split_named(theirs)
        # Validation images are often listed out of the training folder, and never out of the test folder.
        agreement = [their_split == split, their_split is None, their_split == "train"] if split else []
        shared_words = len(set(words(" ".join(ours))) & set(words(" ".join(theirs))))
        likeness = (folder == wanted, head, tail, agreement, shared_words, _are_twins(wanted, folder))

        held = self.by_folder[folder]
        hits = held.keys() & missing.keys()
        exact_hits = sum(held[stem][0].name in missing[stem] for stem in hits)
        return likeness, len(hits), exact_hits, -len(theirs)

    def _choose(self, name: str, images: list[Path]) -> Path:
        if len(images) > 1:
            exact = [image for image in images if name in (image.name, image.stem)]
            images = exact or [image for image in images if caseless(image.name) == caseless(name)] or images
        if len(images) > 1:
            self._report_ambiguity(*images[:2])
        return images[0]

    def _report_ambiguity(self, first: Path, second: Path) -> None:
        self._findings.errors.append(
            f"The same labels could belong to {first} or to {second}. Move or rename one of them."
        )


def _are_twins(labels: Path, images: Path) -> bool:
    """Whether the paths differ only as `labels/a` and `images/a` do."""
    return [pair for pair in zip_longest(labels.parts, images.parts) if pair[0] != pair[1]] == [("labels", "images")]


def same_content(first: Path, second: Path) -> bool:
    try:
        return filecmp.cmp(first, second, shallow=False)
    except OSError:
        return False

"""What the formats with one label file per image share: finding the files and pairing them with images."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PureWindowsPath

from detector.core.errors import InputError
from detector.datasets.findings import Findings
from detector.datasets.layout.image_finder import address, names_a_kind, same_content
from detector.datasets.layout.inventory import Inventory
from detector.datasets.layout.missing_labels import backgrounds_among, doubt_if_many, in_unlabelled_folders
from detector.datasets.layout.split_lists import Listing, read_split_lists
from detector.datasets.parsing.documents import read_head
from detector.datasets.parsing.raw_labels import LabelledImage, Labels

FILES_SAMPLED = 5
_WITHOUT_IMAGE = "Label files without an image, left out"
Parser = Callable[[Path, Findings], Labels]


@dataclass(frozen=True)
class LabelFiles:
    suffix: str
    resembles: Callable[[str], object]  # given the start of a file
    name_their_image: bool = False
    usual_when_missing: str = "skip"  # what missing_labels= is when it is not set

    def recognise(self, inventory: Inventory) -> Path | None:
        """One of the dataset's label files, if it has any of this kind."""
        examples = (self._example(files, inventory) for files in inventory.by_folder(self.suffix).values())
        return next(filter(None, examples), None)

    def read(self, inventory: Inventory, parse: Parser, listing: Listing | None = None) -> list[LabelledImage]:
        findings = inventory.findings
        label_of = self._pair(inventory, parse)
        if not label_of:
            return []
        findings.doubt_if_most(
            _WITHOUT_IMAGE,
            len(label_of) + findings.count(_WITHOUT_IMAGE),
            "Check that the images are all there, under the names of their label files.",
        )
        listing = listing or read_split_lists(inventory)
        if listing:
            images = _listed(listing, label_of, inventory)
        else:
            images = [(image, None) for image in inventory.images.within(sorted({each.parent for each in label_of}))]

        labelled, unlabelled = [], []
        for image, split in images:
            if file := label_of.get(image):
                labelled.append(LabelledImage(image, _parsed(file, parse, findings), split))
            else:
                unlabelled.append((image, split))
        doubt_if_many(unlabelled, labelled, inventory)
        if not listing:
            unlabelled += in_unlabelled_folders(labelled, inventory)
        return labelled + backgrounds_among(unlabelled, inventory, self.usual_when_missing)

    def _example(self, files: list[Path], inventory: Inventory) -> Path | None:
        likely = (file for file in files if self.name_their_image or inventory.images.has(file.stem))
        heads = ((file, head) for file in likely if (head := read_head(file).strip()))
        return next((file for file, head in islice(heads, FILES_SAMPLED) if self.resembles(head)), None)

    def _pair(self, inventory: Inventory, parse: Parser) -> dict[Path, Path]:
        """Each labelled image's label file. Of two for one image, the one in the expected place wins."""
        findings = inventory.findings
        claims: dict[Path, tuple[Path, tuple[bool, bool]]] = {}
        for folder, files in inventory.by_folder(self.suffix).items():
            # A folder of empty or damaged files resembles nothing, but it is where labels would be.
            recognised = self._example(files, inventory) is not None
            in_place = folder in inventory.images.by_folder or any(map(names_a_kind, folder.parts[-2:]))
            if not recognised and not in_place:
                continue
            names = [self._image_name(file, inventory, parse) for file in files]
            images = inventory.images.locate(names, folder)
            for file, name in zip(files, names, strict=True):
                if (image := images.get(name)) is None:
                    if not (head := read_head(file).strip()) or self.resembles(head):
                        findings.warn(_WITHOUT_IMAGE, file)
                    continue
                claim = (recognised, address(folder) == address(image.parent))
                rival, rival_claim = claims.setdefault(image, (file, claim))
                if claim > rival_claim:
                    claims[image] = file, claim
                if rival is file or not (recognised and rival_claim[0]) or same_content(rival, file):
                    continue
                if claim == rival_claim:
                    findings.errors.append(f"{rival} and {file} both label {image}. Remove one of them.")
                else:
                    findings.warn("Second label files for an image, left out", rival if claim > rival_claim else file)
        return {image: file for image, (file, _) in claims.items()}

    def _image_name(self, file: Path, inventory: Inventory, parse: Parser) -> str:
        """A file's own name comes first: the one written inside is stale once both have been renamed."""
        if not self.name_their_image or inventory.images.is_settled_by(file.stem):
            return file.stem
        written = PureWindowsPath(_parsed(file, parse, Findings()).image_name).name
        return written if inventory.images.has(written) else file.stem


def _listed(listing: Listing, label_of: dict[Path, Path], inventory: Inventory) -> list[tuple[Path, str | None]]:
    """Each listed image with its split, for the splits that have any labels."""
    listed: list[tuple[Path, str | None]] = []
    for split, images in listing.items():
        if not label_of.keys().isdisjoint(images):
            listed += [(image, split) for image in dict.fromkeys(images)]
        elif split == "train":
            inventory.findings.errors.append(f"No training image, such as {images[0]}, has a label file.")
        else:
            inventory.findings.notes.append(f"The {split} split has no label files, and is left out.")
    inventory.report_unlisted({image for images in listing.values() for image in images})
    return listed


def _parsed(file: Path, parse: Parser, findings: Findings) -> Labels:
    try:
        return parse(file, findings)
    except InputError as error:
        findings.errors.append(str(error))
        return Labels(file)

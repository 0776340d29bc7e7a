"""The detectors that can be asked for by name. They are listed in published.csv, with their publishers' figures."""

import csv
from dataclasses import dataclass
from pathlib import Path

from detector.core.checking import checked


@dataclass(frozen=True)
class Published:
    name: str
    image_size: int  # at which the figures were measured
    coco_map: float  # mAP50-95, in percent
    million_parameters: float
    gflops: float
    licence: str
    address: str  # on the releases' host
    sha256: str

    @property
    def file_name(self) -> str:
        return self.address.rpartition("/")[2]

    @property
    def publisher(self) -> str:
        return self.address.partition("/")[0]


def catalogue() -> list[Published]:
    lines = Path(__file__).with_name("published.csv").read_text(encoding="utf-8").splitlines()
    return checked(list(csv.DictReader(lines)), list[Published])


def find_published(name: str) -> Published | None:
    """By its name or its file's, in any case."""
    return next((each for each in catalogue() if name.lower() in (each.name, each.file_name)), None)

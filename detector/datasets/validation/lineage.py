"""What a model, and every model that it was fine-tuned from, did with each image that it was given."""

import base64
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path
from typing import Self

import numpy as np

from detector.core.errors import InputError
from detector.datasets.validation import likeness
from detector.datasets.validation.fingerprints import FINGERPRINT

RANKS = 2**32
_RECORD = np.dtype([("print", FINGERPRINT), ("side", "u1")])


class Side(IntEnum):
    """An image that is given two of these keeps the later one."""

    NEW = 0
    VAL = 1
    UNUSED = 2  # too like a validation image to train on, and too like a training image to validate on
    TRAIN = 3


@dataclass(frozen=True)
class Lineage:
    seed: int = 0  # of the first run, so that a later run's seed moves no image
    records: np.ndarray = field(default_factory=lambda: np.zeros(0, _RECORD))  # one for each digest

    @classmethod
    def from_text(cls, text: str, source: Path) -> Self:
        try:
            content = base64.b64decode(text, validate=True)
            return cls(int.from_bytes(content[:4]), np.frombuffer(content, _RECORD, offset=4))
        except ValueError:
            raise InputError(f"{source} is a damaged checkpoint: its record of training images is cut.") from None

    @classmethod
    def merged(cls, lineages: Sequence[Self], seed: int) -> Self:
        """With the seed of the first that records any image, or else this one."""
        first, *others = [each for each in lineages if len(each.records)] or [cls(seed)]
        for other in others:
            first = first.including(other.records["print"], other.records["side"])
        return first

    def to_text(self) -> str:
        return base64.b64encode(self.seed.to_bytes(4) + self.records.tobytes()).decode()

    def including(self, prints: np.ndarray, sides: np.ndarray | Side) -> Self:
        added = np.zeros(len(prints), _RECORD)
        added["print"], added["side"] = prints, sides
        records = np.concatenate([self.records, added[added["side"] != Side.NEW]])
        records = records[np.argsort(records["side"])[::-1]]
        return replace(self, records=records[np.unique(records["print"]["digest"], return_index=True)[1]])

    def of_digests(self, digests: np.ndarray) -> Self:
        return replace(self, records=self.records[np.isin(self.records["print"]["digest"], digests)])

    def sides_of(self, prints: np.ndarray) -> np.ndarray:
        """The side of each image that is recorded, or is a copy of one that is."""
        sides = np.append(self.records["side"], np.uint8(Side.NEW))  # so that -1 looks up NEW
        return sides[likeness.originals(prints, self.records["print"])]

    def group_sides(self, prints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each image's group of alike ones, and the side that recorded images give to that group.

        The images come in name order, each once.
        """
        absent = self.records[~np.isin(self.records["print"]["digest"], prints["digest"])]
        groups = likeness.groups(np.concatenate([prints["look"], absent["print"]["look"]]), len(prints))
        sides = np.full(len(groups), Side.NEW, np.uint8)
        np.maximum.at(sides, groups, np.concatenate([self.sides_of(prints), absent["side"]]))
        return groups[: len(prints)], sides[groups[: len(prints)]]


def ranks(prints: np.ndarray, seed: int) -> np.ndarray:
    """A random number below RANKS for each image, from its content and the seed. The low ones are held out."""
    hashes = (hashlib.sha256(f"{seed}/{digest}".encode()).digest()[:4] for digest in prints["digest"].tolist())
    return np.frombuffer(b"".join(hashes), ">u4").astype(np.int64)

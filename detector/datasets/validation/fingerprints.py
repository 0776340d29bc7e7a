"""Knowing an image by its content, whatever its name and wherever it lies."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np

from detector.core import console
from detector.core.errors import InputError
from detector.core.files import sha256_of
from detector.core.images import MAX_PIXELS, read_reduced
from detector.core.parallel import core_count, map_ahead
from detector.datasets.dataset import Sample
from detector.datasets.findings import Findings

Fingerprint = tuple[int, np.ndarray]

DECODED_SIDE, THUMBNAIL_SIDE, FREQUENCIES = 56, 32, 8
LOOK_LENGTH = 127
# The digest knows a file byte for byte. The look, a vector, moves little if the picture is resized or saved anew.
FINGERPRINT = np.dtype([("digest", "<u8"), ("look", "i1", FREQUENCIES**2)])
# Photos are weaker in each higher frequency. Without these weights, all with a bright sky would look alike.
_WEIGHTS = np.hypot(*np.indices((FREQUENCIES, FREQUENCIES)))


def fingerprints(samples: Sequence[Sample]) -> np.ndarray:
    findings = Findings()
    prints = readable_fingerprints(samples, findings)
    findings.raise_errors()
    return np.array([prints[sample] for sample in samples], FINGERPRINT)


def readable_fingerprints(samples: Sequence[Sample], findings: Findings) -> dict[Sample, Fingerprint]:
    """Decode every image, on as many threads as together hold no more pixels than one image at the limit."""
    largest = max((sample.height * sample.width for sample in samples), default=1)
    outcomes = map_ahead(_fingerprint_or_error, samples, min(core_count(), MAX_PIXELS // largest))
    prints = {}
    for sample, outcome in zip(samples, console.track(outcomes, "Decoding images", len(samples)), strict=True):
        if isinstance(outcome, str):
            findings.unreadable_image(outcome)
        else:
            prints[sample] = outcome
    return prints


def _fingerprint_or_error(sample: Sample) -> Fingerprint | str:
    try:
        look = read_look(sample.path)
    except InputError as error:
        return str(error)
    return int(sha256_of(sample.path)[:16], 16), look


def read_look(path: Path) -> np.ndarray:
    return look_of(read_reduced(path, lambda height, width: DECODED_SIDE / min(height, width))[0])


def look_of(pixels: np.ndarray) -> np.ndarray:
    """The lowest spatial frequencies, less brightness and contrast. A blank image gives zeros, and is like no other."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    thumbnail = cv2.resize(grey, (THUMBNAIL_SIDE, THUMBNAIL_SIDE), interpolation=cv2.INTER_AREA).astype(np.float32)
    spectrum = (cv2.dct(thumbnail)[:FREQUENCIES, :FREQUENCIES] * _WEIGHTS).ravel()
    return np.rint(spectrum * LOOK_LENGTH / max(float(np.linalg.norm(spectrum)), 1.0)).astype(np.int8)

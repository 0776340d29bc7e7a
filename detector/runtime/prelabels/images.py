"""The clean images of a pre-labelled dataset, in a form in which every tool sees them as the model did."""

from pathlib import Path

import cv2
import numpy as np

from detector.core.images import Turn, encode_image, read_deep, read_header, read_image

BROWSER_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".bmp", ".webp"})
TIFF_SUFFIXES = frozenset({".tif", ".tiff"})
_LOSSY_SUFFIXES = frozenset({".jpe", ".jfif", ".mpo", ".heic", ".heif", ".hif", ".avif"})


def name_among(suffixes: frozenset[str], name: Path) -> Path:
    """The name of an image's copy, for a tool that opens only these types."""
    if name.suffix.lower() in suffixes:
        return name
    return name.with_suffix(".jpg" if name.suffix.lower() in _LOSSY_SUFFIXES else ".png")


def frame_name(video: Path, number: int) -> Path:
    return video.with_name(f"{video.stem}_{number:06}.jpg")


def clean_copy(original: Path, name: Path) -> bytes:
    """The file's own bytes where possible. Tools disagree about orientation tags, so a turned image is stored upright.

    That goes for every TIFF, whose decoder turns it without saying so.
    """
    suffix = name.suffix.lower()
    if suffix == original.suffix.lower() and suffix in BROWSER_SUFFIXES and read_header(original).turn == Turn():
        return original.read_bytes()
    deep = read_deep(original)
    if deep is not None and (suffix in TIFF_SUFFIXES or (suffix == ".png" and deep.dtype == np.uint16)):
        return cv2.imencode(suffix, np.ascontiguousarray(deep[..., ::-1]))[1].tobytes()
    return encode_image(name, read_image(original))

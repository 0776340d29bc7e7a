"""RGB pixels as the bytes of an image file."""

from pathlib import Path

import cv2
import numpy as np

from detector.core.errors import InputError

WRITABLE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp"})


def encode_image(path: Path, rgb: np.ndarray) -> bytes:
    """The content of a file of this name, in the format that its suffix names."""
    succeeded, encoded = cv2.imencode(path.suffix.lower().replace("jfif", "jpg"), cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    if not succeeded:
        raise InputError(f"Cannot write {path}: the format cannot hold {rgb.shape[1]}×{rgb.shape[0]} pixels.")
    return encoded.tobytes()


def write_image(path: Path, rgb: np.ndarray) -> None:
    """For a folder that is itself a draft. A command's results go through `Outputs`."""
    path.write_bytes(encode_image(path, rgb))

"""An image's size and orientation, known before it is decoded."""

import struct
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np

MAX_PIXELS = 150_000_000


class Turn(NamedTuple):
    """What brings stored pixels upright, in the order in which it is done."""

    transpose: bool = False
    mirror_x: bool = False
    mirror_y: bool = False


_EXIF_TURNS = {
    2: Turn(mirror_x=True),
    3: Turn(mirror_x=True, mirror_y=True),
    4: Turn(mirror_y=True),
    5: Turn(transpose=True),
    6: Turn(transpose=True, mirror_x=True),
    7: Turn(transpose=True, mirror_x=True, mirror_y=True),
    8: Turn(transpose=True, mirror_y=True),
}


class Header(NamedTuple):
    size: tuple[int, int]  # height and width when upright
    turn: Turn


def checked_header(stored_height: int, stored_width: int, turn: Turn) -> Header:
    if stored_height * stored_width > MAX_PIXELS:
        raise ValueError(f"its {stored_width}×{stored_height} pixels are over the limit of {MAX_PIXELS:,}")
    return Header((stored_width, stored_height) if turn.transpose else (stored_height, stored_width), turn)


def ordinary_jpeg_header(file: BinaryIO) -> Header | None:
    """The header of a well-formed grey or colour JPEG, several times faster than Pillow finds it."""
    if file.read(2) != b"\xff\xd8":
        return None
    exif = b""
    try:
        while True:
            prefix, marker, length = struct.unpack(">BBH", file.read(4))
            if prefix != 0xFF or marker in (0xDA, 0xFF) or length < 2:
                return None
            segment = file.read(length - 2)
            if marker == 0xE1 and segment.startswith(b"Exif\0\0"):
                exif = exif or segment
            elif marker in (0xC0, 0xC1, 0xC2):  # the start of a baseline, extended or progressive frame
                bits, height, width, channels = struct.unpack_from(">BHHB", segment)
                ordinary = bits == 8 and channels in (1, 3) and height > 0 and width > 0
                return checked_header(height, width, exif_turn(exif)) if ordinary else None
    except struct.error:
        return None


def exif_turn(exif: bytes) -> Turn:
    """Read the orientation tag. Damaged EXIF means no turn, as it does in an image viewer."""
    if not exif:
        return Turn()
    tiff = exif.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, start)
        for offset in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, offset)
            if tag == 0x0112:
                (orientation,) = struct.unpack_from(order + ("I" if kind == 4 else "H"), tiff, offset + 8)
                return _EXIF_TURNS.get(orientation, Turn())
    except struct.error:
        pass
    return Turn()


def upright(pixels: np.ndarray, turn: Turn) -> np.ndarray:
    if turn.transpose:
        pixels = cv2.transpose(pixels)
    if turn.mirror_x:
        pixels = cv2.flip(pixels, 1)
    if turn.mirror_y:
        pixels = cv2.flip(pixels, 0)
    return pixels

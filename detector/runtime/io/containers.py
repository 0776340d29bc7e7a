"""What a video file's container says of itself. OpenCV's count of frames cannot tell whether a file is whole."""

import re
import struct
from pathlib import Path
from typing import BinaryIO

MATROSKA_START = b"\x1a\x45\xdf\xa3"
SEGMENT, CLUSTER = 0x18538067, 0x1F43B675  # the Matroska elements that hold the frames
TRANSPORT_PACKETS = rb"(?s)G.{187}(?:.{4})?G.{187}(?:.{4})?G"  # sync bytes, with or without a camcorder's timestamps


def is_transport_stream(path: Path) -> bool:
    """Whether this is MPEG-TS, which a recorder may have started in the middle of a packet."""
    with path.open("rb") as file:
        return re.search(TRANSPORT_PACKETS, file.read(1024)) is not None


def is_matroska(path: Path) -> bool:
    """Whether this is an MKV or WebM file, whatever its name."""
    with path.open("rb") as file:
        return file.read(4) == MATROSKA_START


def is_whole_matroska(path: Path) -> bool:
    """Whether each element ends where the next begins, up to the end of the segment."""
    end = path.stat().st_size
    with path.open("rb") as file:
        while file.tell() < end:
            try:
                (element, _), (size, marker) = _matroska_number(file), _matroska_number(file)
            except ValueError:
                return False
            size -= marker
            is_open_ended = size == marker - 1  # as a live recorder writes it
            if not is_open_ended and file.tell() + size > end:
                return False
            if element == SEGMENT and not is_open_ended:
                end = file.tell() + size
            elif element not in (SEGMENT, CLUSTER):
                file.seek(file.tell() + size)
    return True


def _matroska_number(file: BinaryIO) -> tuple[int, int]:
    """A number as stored, and the bit in it that marks its length."""
    first = file.read(1)
    length = 9 - int.from_bytes(first).bit_length()
    stored = first + file.read(length - 1)
    if length > 8 or len(stored) < length:
        raise ValueError("not a Matroska number")
    return int.from_bytes(stored), 1 << 7 * length


def mp4_seconds(path: Path) -> float | None:
    """How long an MP4 or MOV file plays. None for any other file, and for one whose index is cut short or missing."""
    with path.open("rb") as file:
        try:
            index_end = _enter_box(file, b"moov", path.stat().st_size)
            _enter_box(file, b"mvhd", index_end)
            layout = struct.Struct(">19xIQ" if file.read(1) == b"\x01" else ">11xII")
            ticks_per_second, ticks = layout.unpack(file.read(layout.size))
        except (ValueError, struct.error):
            return None
    return ticks / ticks_per_second if ticks_per_second else None


def is_fragmented_mp4(path: Path) -> bool:
    """Whether its index says that more follows, as a live server writes it."""
    with path.open("rb") as file:
        try:
            _enter_box(file, b"mvex", _enter_box(file, b"moov", path.stat().st_size))
        except (ValueError, struct.error):
            return False
    return True


def _enter_box(file: BinaryIO, name: bytes, end: int) -> int:
    """Move to the content of the next box of this name, and give its end."""
    while True:
        start = file.tell()
        size, found = struct.unpack(">I4s", file.read(8))
        if size == 1:
            (size,) = struct.unpack(">Q", file.read(8))
        if size < 8 or start + size > end:
            raise ValueError("the box is cut short")
        if found == name:
            return start + size
        file.seek(start + size)

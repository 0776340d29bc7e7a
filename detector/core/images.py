"""The one image reader: whatever is in the file, out come upright uint8 RGB pixels.

An ordinary JPEG goes to OpenCV, which is the faster. Everything else goes to Pillow, which knows more
colour modes and keeps libpng's and libtiff's remarks off the terminal.
"""

import os
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import cv2
import numpy as np

from detector.core.errors import InputError, first_line
from detector.core.files import atomic
from detector.core.ledger import OWN_FOLDER, Ledger

if TYPE_CHECKING:
    from PIL.Image import Image

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp"})
MAX_PIXELS = 150_000_000
MAX_IMAGE_BYTES = 1_000_000_000

# GIF is here because downloaded "JPEGs" often are one.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP")
_SYSTEM_FOLDERS = frozenset({"__MACOSX", "@eaDir", "lost+found", "$RECYCLE.BIN"})
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,  # Despite their names, these flags hold only the reduction.
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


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


def read_image(path: Path) -> np.ndarray:
    """Decode a file into a contiguous (H, W, 3) array."""
    return read_reduced(path, lambda height, width: 1.0)[0]


def read_reduced(path: Path, scale_for: Callable[[int, int], float]) -> tuple[np.ndarray, tuple[int, int]]:
    """Decode a file that is about to be resized, and give its full height and width too.

    `scale_for(height, width)` is the factor of that resize. A JPEG is decoded at 1/2, 1/4 or 1/8 of its
    size where that is no smaller and divides both sides, so that no pixel shifts.
    """
    with _opened(path) as file:
        header = _ordinary_jpeg_header(file)
        if header is None:
            with _pillow_image(file) as image:
                pixels = _pillow_to_rgb(image)
            return pixels, (pixels.shape[0], pixels.shape[1])
        file.seek(0)
        encoded = np.frombuffer(file.read(), np.uint8)

    height, width = header.size
    scale = scale_for(height, width)
    fitting = (flag for by, flag in _JPEG_REDUCTIONS.items() if scale * by <= 1 and height % by == width % by == 0)
    decoded = cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | next(fitting, 0))
    if decoded is None:
        raise InputError(f"Cannot read the image {path}: it is truncated or corrupt.")
    return _upright(decoded, header.turn), header.size


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        if header := _ordinary_jpeg_header(file):
            return header
        with _pillow_image(file) as image:
            return _header(image.height, image.width, _pillow_turn(image))


def image_size(path: Path) -> tuple[int, int]:
    """The upright height and width, without decoding."""
    return read_header(path).size


def to_rgb(image: "np.ndarray | Image") -> np.ndarray:
    """Bring an image in memory to the form that `read_image` gives."""
    if isinstance(image, np.ndarray):
        return _array_to_rgb(image)
    from PIL.Image import Image

    if not isinstance(image, Image):
        raise InputError(f"An image is a path, an RGB array or a PIL image, not a {type(image).__name__}.")
    try:
        return _pillow_to_rgb(image)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the PIL image: {first_line(error)}") from None


def write_image(path: Path, rgb: np.ndarray) -> None:
    """Write in the format that the suffix names, whole or not at all."""
    suffix = path.suffix.lower()
    if suffix not in IMAGE_SUFFIXES:
        raise InputError(f"Cannot write {path}: use one of {', '.join(sorted(IMAGE_SUFFIXES))}.")
    succeeded, encoded = cv2.imencode(suffix.replace("jfif", "jpg"), cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))
    if not succeeded:
        raise InputError(f"Cannot write {path}: the format cannot hold {rgb.shape[1]}×{rgb.shape[0]} pixels.")
    with atomic(path) as draft:
        draft.write_bytes(encoded.tobytes())


def find_images(folder: Path) -> list[Path]:
    """Every image in a folder and those below it, sorted."""
    paths = (parent / name for parent, names in walk(folder) for name in names)
    return sorted(path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES)


def walk(top: Path) -> Iterator[tuple[Path, list[str]]]:
    """Each folder with its files' sorted names. Links are followed. Hidden things are left out, and so are the
    files that detector wrote at or below `top`, until someone changes them."""
    pending: list[tuple[Path, list[Path], list[Ledger]]] = [(top, [top.resolve()], [])]
    while pending:
        folder, trail, ledgers = pending.pop()
        try:
            with os.scandir(folder) as scan:
                entries = [e for e in scan if not e.name.startswith(".") and e.name not in _SYSTEM_FOLDERS]
            subfolders = {entry.name for entry in entries if entry.is_dir()}
        except OSError as error:
            raise InputError(f"Cannot list {error.filename}: {error.strerror}.") from None
        # A broken link counts as a file, so that whoever opens it reports it.
        names = sorted({entry.name for entry in entries if entry.is_file() or entry.is_symlink()} - subfolders)
        ledgers = [*ledgers, Ledger(folder)] if (folder / OWN_FOLDER).is_dir() else ledgers
        for ledger in ledgers:
            names = [name for name in names if not ledger.vouches_for(folder / name, trust_times=True)]
        yield folder, names
        for name in sorted(subfolders, reverse=True):
            target = (folder / name).resolve()
            if not any(visited.is_relative_to(target) for visited in trail):
                pending.append((folder / name, [*trail, target], ledgers))


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    """Open an image file, and put its name to whatever goes wrong while it is open."""
    try:
        with path.open("rb") as file:
            length = os.fstat(file.fileno()).st_size
            if length == 0:
                raise ValueError("the file is empty")
            if length > MAX_IMAGE_BYTES:
                raise ValueError(f"its {length:,} bytes are over the limit of {MAX_IMAGE_BYTES:,}")
            yield file
    except Exception as error:  # Pillow's decoders raise errors of a dozen kinds on damaged files.
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"Cannot read the image {path}: {cause.rstrip('.')}.") from None


def _header(stored_height: int, stored_width: int, turn: Turn) -> Header:
    if stored_height * stored_width > MAX_PIXELS:
        raise ValueError(f"its {stored_width}×{stored_height} pixels are over the limit of {MAX_PIXELS:,}")
    return Header((stored_width, stored_height) if turn.transpose else (stored_height, stored_width), turn)


def _ordinary_jpeg_header(file: BinaryIO) -> Header | None:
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
                return _header(height, width, _exif_turn(exif)) if ordinary else None
    except struct.error:
        return None


def _exif_turn(exif: bytes) -> Turn:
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


def _upright(pixels: np.ndarray, turn: Turn) -> np.ndarray:
    if turn.transpose:
        pixels = cv2.transpose(pixels)
    if turn.mirror_x:
        pixels = cv2.flip(pixels, 1)
    if turn.mirror_y:
        pixels = cv2.flip(pixels, 0)
    return pixels


@contextmanager
def _pillow_image(file: BinaryIO) -> Iterator["Image"]:
    from PIL import Image

    file.seek(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # odd metadata, and a pixel limit lower than ours
        try:
            image = Image.open(file, formats=_PILLOW_FORMATS)
        except Image.UnidentifiedImageError:
            raise ValueError("it is corrupt, or not a JPEG, PNG, TIFF, WebP or BMP") from None
        except Image.DecompressionBombError:
            raise ValueError(f"its pixels are over the limit of {MAX_PIXELS:,}") from None
        _header(image.height, image.width, Turn())
        yield image


def _pillow_turn(image: "Image") -> Turn:
    """Pillow turns a TIFF by itself, and gives it no "exif"."""
    return _exif_turn(image.info.get("exif", b""))


def _pillow_to_rgb(image: "Image") -> np.ndarray:
    turn = _pillow_turn(image)  # Before decoding, which can uncover EXIF that `read_header` never sees.
    if image.mode == "F":
        raise ValueError("its pixels are floating-point numbers; save it with 8 or 16 bits a channel")
    if image.mode.startswith("I"):  # Pillow's own conversion would clip these at 255.
        grey = np.asarray(image)
        if grey.min() < 0 or grey.max() > 0xFFFF:
            raise ValueError("its pixels are signed or wider than 16 bits; save it with 8 or 16 bits")
        pixels = grey.astype(np.uint16)
    else:
        pixels = np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))
    return _upright(_array_to_rgb(pixels), turn)


def _array_to_rgb(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise InputError(f"An image array must be uint8 (0 to 255) or uint16, not {pixels.dtype}.")
    shape = pixels.shape
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim != 3 or pixels.shape[2] > 4 or pixels.size == 0:
        raise InputError(f"An image array must be (height, width) or (height, width, channels), not {shape}.")
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.shape[2] < 3:
        return np.repeat(pixels[..., :1], 3, axis=2)
    return np.ascontiguousarray(pixels[..., :3])

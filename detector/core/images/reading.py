"""Decoding files, and checking images that are already in memory.

An ordinary JPEG goes to OpenCV, which is the faster. So does colour of over 8 bits, which Pillow cuts to 8. Everything
else goes to Pillow, which knows more colour modes and keeps libpng's and libtiff's remarks off the terminal.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import cv2
import numpy as np

from detector.core.card import PixelRange
from detector.core.errors import InputError, first_line
from detector.core.images.headers import (
    MAX_PIXELS,
    Header,
    Turn,
    checked_header,
    exif_turn,
    ordinary_jpeg_header,
    upright,
)
from detector.core.images.pixels import as_rgb, split_alpha
from detector.core.parallel import SharedSetting

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

MAX_IMAGE_BYTES = 1_000_000_000

_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF", "DIB")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_TIFF_BITS_PER_SAMPLE = 258
_JPEG_END = b"\xff\xd9"
_JPEG_REDUCTIONS = {
    8: cv2.IMREAD_REDUCED_GRAYSCALE_8,  # Despite their names, these flags hold only the reduction.
    4: cv2.IMREAD_REDUCED_GRAYSCALE_4,
    2: cv2.IMREAD_REDUCED_GRAYSCALE_2,
}


def read_image(path: Path, pixel_range: PixelRange | None = None) -> np.ndarray:
    """Decode a file into a contiguous (H, W, 3) array. Without a range, a deep image gets one of its own."""
    return read_reduced(path, lambda height, width: 1.0, pixel_range)[0]


def read_reduced(
    path: Path, scale_for: Callable[[int, int], float], pixel_range: PixelRange | None = None
) -> tuple[np.ndarray, tuple[int, int]]:
    """Decode a file that is about to be resized, and give its full height and width too.

    `scale_for(height, width)` is the factor of that resize. A JPEG is decoded at 1/2, 1/4 or 1/8 of its
    size where that is no smaller and divides both sides, so that no pixel shifts.
    """
    with _opened(path) as file:
        header = ordinary_jpeg_header(file)
        if header is None:
            with _pillow_image(file) as image:
                turn, stored = _pillow_turn(image), _decode(file, image)
            del image  # with Pillow's copy of the pixels
            pixels = upright(as_rgb(stored, pixel_range), turn)
            return pixels, (pixels.shape[0], pixels.shape[1])
        header_end, content = file.tell(), _content(file)
        if content.rfind(_JPEG_END, header_end) < 0:  # OpenCV 4 would paint the missing part grey
            raise ValueError("it is truncated or corrupt")
        height, width = header.size
        scale = scale_for(height, width)
        fitting = (flag for by, flag in _JPEG_REDUCTIONS.items() if scale * by <= 1 and height % by == width % by == 0)
        pixels = _opencv_pixels(content, cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION | next(fitting, 0))
    return upright(pixels, header.turn), header.size


def read_deep(path: Path) -> np.ndarray | None:
    """A deep image's upright (H, W, 1 or 3) values as they are stored. An 8-bit image is not decoded."""
    with _opened(path) as file:
        if ordinary_jpeg_header(file):
            return None
        with _pillow_image(file) as image:
            if not _is_deep_grey(image) and not _is_deep_colour(image):
                return None
            turn = _pillow_turn(image)
            return np.atleast_3d(upright(split_alpha(_decode(file, image))[0], turn))


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        if header := ordinary_jpeg_header(file):
            return header
        with _pillow_image(file) as image:
            return checked_header(image.height, image.width, _pillow_turn(image))


def image_size(path: Path) -> tuple[int, int]:
    """The upright height and width, without decoding."""
    return read_header(path).size


def to_rgb(image: "np.ndarray | Image", pixel_range: PixelRange | None = None) -> np.ndarray:
    """Bring an image in memory to the form that `read_image` gives."""
    if isinstance(image, np.ndarray):
        _check_array(image, pixel_range)
        return as_rgb(image, pixel_range)
    from PIL.Image import Image

    if not isinstance(image, Image):
        raise InputError(f"An image is a path, an RGB array or a PIL image, not a {type(image).__name__}.")
    try:
        turn = _pillow_turn(image)
        return upright(as_rgb(_pillow_pixels(image), pixel_range), turn)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read the PIL image: {first_line(error)}") from None


def _check_array(pixels: np.ndarray, pixel_range: PixelRange | None) -> None:
    is_unsigned = pixels.dtype.kind == "u" and pixels.itemsize <= 2
    if not is_unsigned and not (pixel_range and pixels.dtype.kind in "uif"):  # only a range says what others mean
        raise InputError(f"An image array must be uint8 (0 to 255) or uint16, not {pixels.dtype}.")
    if pixels.ndim not in (2, 3) or np.atleast_3d(pixels).shape[2] > 4 or pixels.size == 0:
        raise InputError(f"An image array must be (height, width) or (height, width, channels), not {pixels.shape}.")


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


@SharedSetting
@contextmanager
def _quiet_pillow() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="PIL")  # odd metadata, and a pixel limit lower than ours
        yield


@contextmanager
def _pillow_image(file: BinaryIO) -> Iterator["ImageFile"]:
    from PIL import Image

    file.seek(0)
    start = file.read(64)
    file.seek(0)
    with _quiet_pillow:
        try:
            if start[4:8] == b"ftyp" and b"avif" not in start and b"avis" not in start:
                from pi_heif import HeifImageFile

                image: ImageFile = HeifImageFile(file)  # registering it with Pillow would change the whole process
            else:
                image = Image.open(file, formats=_PILLOW_FORMATS)
        except Image.UnidentifiedImageError:
            if start.startswith(_TIFF_STARTS):
                raise ValueError("it is corrupt, or a TIFF of over 4 bands, 64 bits or floating-point colour") from None
            raise ValueError("it is corrupt, or not a JPEG, PNG or other image that detector reads") from None
        except Image.DecompressionBombError:
            raise ValueError(f"its pixels are over the limit of {MAX_PIXELS:,}") from None
        checked_header(image.height, image.width, Turn())
        yield image


def _pillow_turn(image: "Image") -> Turn:
    """Ask before decoding, which can uncover EXIF that `read_header` never sees. A TIFF's decoder turns it itself."""
    return exif_turn(image.info.get("exif") or b"")


def _is_deep_grey(image: "Image") -> bool:
    return image.mode.startswith(("I", "F"))


def _is_deep_colour(image: "ImageFile") -> bool:
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return bool(np.max(image.getexif().get(_TIFF_BITS_PER_SAMPLE, 8)) > 8)
    layout = image.tile[0].args if image.format in ("PNG", "PPM") else None
    return layout == ("RGB", 65535) or (isinstance(layout, str) and ";16" in layout)


def _decode(file: BinaryIO, image: "ImageFile") -> np.ndarray:
    if not _is_deep_colour(image):
        return _pillow_pixels(image)
    pixels = _opencv_pixels(_content(file), cv2.IMREAD_UNCHANGED)
    cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if pixels.shape[2] == 4 else cv2.COLOR_BGR2RGB, dst=pixels)
    return pixels[..., : 4 if image.has_transparency_data else 3]


def _pillow_pixels(image: "Image") -> np.ndarray:
    if _is_deep_grey(image):  # Pillow's own conversion would clip these at 255
        values = np.asarray(image)
        is_16_bits = values.dtype.kind != "f" and values.min() >= 0 and values.max() <= 0xFFFF
        return values.astype(np.uint16, copy=False) if is_16_bits else values
    mode = "RGBA" if image.has_transparency_data else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _content(file: BinaryIO) -> bytes:
    file.seek(0)
    return file.read()


def _opencv_pixels(content: bytes, flags: int) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if pixels is None:
        raise ValueError("it is truncated or corrupt")
    return pixels

"""The one image reader: whatever a file or an array holds, out come upright uint8 RGB pixels."""

from detector.core.images.finding import IMAGE_SUFFIXES, find_images, walk
from detector.core.images.headers import MAX_PIXELS, Header, Turn
from detector.core.images.reading import image_size, read_deep, read_header, read_image, read_reduced, to_rgb
from detector.core.images.writing import WRITABLE_SUFFIXES, encode_image, write_image

__all__ = [
    "IMAGE_SUFFIXES",
    "MAX_PIXELS",
    "WRITABLE_SUFFIXES",
    "Header",
    "Turn",
    "encode_image",
    "find_images",
    "image_size",
    "read_deep",
    "read_header",
    "read_image",
    "read_reduced",
    "to_rgb",
    "walk",
    "write_image",
]

"""Boxes and labels drawn on RGB images."""

import colorsys
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from detector.core.errors import InputError
from detector.core.placement import Placement
from detector.core.tag_layout import TagLayout

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

BUILTIN_FONT = "sans"
BUILTIN_FONT_FILE = Path(__file__).with_name("fonts") / "DejaVuSans.ttf"  # Pillow's own has no Cyrillic
GOLDEN_RATIO = 0.618034
Colour = tuple[int, int, int]
Label = str | Sequence[str]


@lru_cache(maxsize=1024)
def class_colour(class_id: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((0.33 + class_id * GOLDEN_RATIO) % 1, 0.65, 1.0)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, class_ids: np.ndarray, labels: Sequence[Label], font: str = BUILTIN_FONT
) -> np.ndarray:
    """A copy of the image with an outline for each box and, where there is room, a tag with its label.

    No tag covers another, and earlier boxes choose first. A label in parts loses its last ones if it does not fit.
    """
    drawn = image.copy()
    height, width = image.shape[:2]
    thickness = max(1, round(max(height, width) / 500))
    text_size = max(10, round(max(height, width) / 55))
    corners, colours = boxes.round().astype(int).tolist(), list(map(class_colour, class_ids.tolist()))
    for (x1, y1, x2, y2), colour in zip(corners[::-1], colours[::-1], strict=True):
        cv2.rectangle(drawn, (x1, y1), (x2, y2), colour, thickness)
    layout = TagLayout(height, width, _tag_height(text_size))
    for box, colour, label in zip(corners, colours, labels, strict=True):
        parts = [_tag(part, colour, text_size, font) for part in ([label] if isinstance(label, str) else label) if part]
        while parts and not (place := layout.place(box, sum(part.shape[1] for part in parts))):
            parts.pop()
        if parts and place:
            left, top = place
            tag = np.concatenate(parts, axis=1)[:height, :width]
            drawn[top : top + tag.shape[0], left : left + tag.shape[1]] = tag
    return drawn


def shrunk(image: np.ndarray, side: int) -> np.ndarray:
    """The image with neither side longer than this."""
    height, width = image.shape[:2]
    scale = side / max(height, width)
    if scale >= 1:
        return image
    return cv2.resize(
        image, (max(1, round(width * scale)), max(1, round(height * scale))), interpolation=cv2.INTER_AREA
    )


def contact_sheet(images: Sequence[np.ndarray], columns: int, side: int = 400) -> np.ndarray:
    """The images in a grid, each fitted into a square."""
    pitch = side + 4
    sheet = np.full((-(-len(images) // columns) * pitch, min(columns, len(images)) * pitch, 3), 255, np.uint8)
    for index, image in enumerate(images):
        top, left = (pitch * place + 2 for place in divmod(index, columns))
        placement = Placement.fit(image.shape[:2], (side, side), "letterbox")
        sheet[top : top + side, left : left + side] = placement.paint(image)
    return sheet


@lru_cache
def load_font(name: str, size: int = 10) -> "FreeTypeFont":
    from PIL.ImageFont import FreeTypeFont

    try:
        return FreeTypeFont(BUILTIN_FONT_FILE if name == BUILTIN_FONT else Path(name).expanduser(), size)
    except OSError:
        raise InputError(f"font={name} is not a TrueType or OpenType file that can be read.") from None


def _tag_height(text_size: int) -> int:
    return round(text_size * 1.3)


@lru_cache(maxsize=1024)
def _tag(text: str, colour: Colour, size: int, font_name: str) -> np.ndarray:
    from PIL import Image, ImageDraw

    font, line = load_font(font_name, size), " ".join(text.splitlines())
    tag = Image.new("RGB", (round(font.getlength(line)) + 4, _tag_height(size)), colour)
    ImageDraw.Draw(tag).text((2, size), line, "black", font, anchor="ls")
    return np.asarray(tag)

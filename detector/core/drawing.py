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

if TYPE_CHECKING:
    from PIL.ImageFont import FreeTypeFont

    from detector.core.detections import Detections

BUILTIN_FONT = "sans"
BUILTIN_FONT_FILE = Path(__file__).with_name("fonts") / "DejaVuSans.ttf"  # Pillow's own has no Cyrillic
GOLDEN_RATIO = 0.618034
Colour = tuple[int, int, int]


def class_colour(class_id: int) -> Colour:
    red, green, blue = colorsys.hsv_to_rgb((0.33 + class_id * GOLDEN_RATIO) % 1, 0.65, 1.0)
    return round(255 * red), round(255 * green), round(255 * blue)


def draw_detections(
    image: np.ndarray, found: "Detections", class_names: Sequence[str] = (), font: str = BUILTIN_FONT
) -> np.ndarray:
    found = found[::-1]  # the best label ends up on top
    names = [class_names[id_] for id_ in found.class_ids.tolist()] if class_names else found.names
    labels = [f"{name} {score:.2f}" for name, score in zip(names, found.scores.tolist(), strict=True)]
    if found.track_ids is not None:
        labels = [f"#{id_} {label}" for id_, label in zip(found.track_ids.tolist(), labels, strict=True)]
    return draw_boxes(image, found.boxes, found.class_ids, labels, font)


def draw_boxes(
    image: np.ndarray, boxes: np.ndarray, class_ids: np.ndarray, labels: Sequence[str], font: str = BUILTIN_FONT
) -> np.ndarray:
    """A copy of the image with an outline for each box and, unless it is empty, its label."""
    drawn = image.copy()
    height, width = image.shape[:2]
    thickness = max(1, round(max(height, width) / 500))
    text_size = max(10, round(max(height, width) / 55))
    corners = boxes.round().astype(int).tolist()
    for (x1, y1, x2, y2), class_id in zip(corners, class_ids.tolist(), strict=True):
        cv2.rectangle(drawn, (x1, y1), (x2, y2), class_colour(class_id), thickness)
    for (x1, y1, _, _), class_id, label in zip(corners, class_ids.tolist(), labels, strict=True):
        if label:
            tag = _tag(label, class_colour(class_id), text_size, font)[:height, :width]
            top = min(max(y1 - tag.shape[0], 0), height - tag.shape[0])
            left = min(max(x1, 0), width - tag.shape[1])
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


@lru_cache(maxsize=1024)
def _tag(text: str, colour: Colour, size: int, font_name: str) -> np.ndarray:
    from PIL import Image, ImageDraw

    font, line = load_font(font_name, size), " ".join(text.splitlines())
    tag = Image.new("RGB", (round(font.getlength(line)) + 4, round(size * 1.3)), colour)
    ImageDraw.Draw(tag).text((2, size), line, "black", font, anchor="ls")
    return np.asarray(tag)

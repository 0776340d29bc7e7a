"""Training images: one or four views, each scaled, shifted, turned and mirrored together with its boxes."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Size
from detector.core.placement import GREY, resize, scaled
from detector.training.data.cache import ImageCache
from detector.training.settings import Augmentation

Region = tuple[int, int, int, int]  # left, top, right, bottom

LEAST_VISIBLE = 0.25  # of a box's area; with less in view it becomes an ignore region
LEAST_SIDE = 1.0
WHOLE_VIEW_SHARE = 0.125  # of tiled training's images, since tiled prediction also looks at the whole frame
YIQ = np.array([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])
FROM_YIQ = np.linalg.inv(YIQ)


class ImageLabels(NamedTuple):
    boxes: np.ndarray
    class_ids: np.ndarray
    ignored: np.ndarray


def with_mosaic_closed(settings: Augmentation) -> Augmentation:
    """For the end of a run: whole images, much as prediction will see them."""
    return replace(settings, mosaic=0, scale=(settings.scale or 0) / 3, aspect=settings.aspect / 3)


def augment(
    images: ImageCache,
    index: int,
    canvas: Size,
    settings: Augmentation,
    random: np.random.Generator,
    tiled: bool,
) -> tuple[np.ndarray, ImageLabels]:
    height, width = canvas
    regions, indices = [(0, 0, width, height)], [index]
    if random.random() < settings.mosaic:
        x, y = (random.uniform(0.25, 0.75, 2) * (width, height)).astype(int).tolist()
        regions = [(0, 0, x, y), (x, 0, width, y), (0, y, x, height), (x, y, width, height)]
        indices = random.permutation([index, *random.integers(len(images), size=3)]).tolist()

    pixels = np.empty((height, width, 3), np.uint8)
    parts = []
    for region, each in zip(regions, indices, strict=True):
        source, size = images[each], images.sizes[each]
        if tiled and len(regions) == 1 and random.random() < WHOLE_VIEW_SHARE:
            size = scaled(size, min(1, height / size[0], width / size[1]))
            source = resize(source, size)
        sample = images.samples[each]
        fractions = sample.boxes / np.array([sample.width, sample.height] * 2, np.float32)
        labels = ImageLabels(fractions, sample.class_ids, sample.ignored)
        parts.append(_paint_view(pixels, region, source, size, labels, settings, random))
        if sample.labelled in images.region_ids:
            region_id = images.region_ids[sample.labelled]
            parts.append(ImageLabels(np.array([region], np.float32), np.array([region_id]), np.array([True])))
    return pixels, ImageLabels(*map(np.concatenate, zip(*parts, strict=True)))


def _paint_view(
    pixels: np.ndarray,
    region: Region,
    source: np.ndarray,
    usual_size: Size,
    labels: ImageLabels,
    settings: Augmentation,
    random: np.random.Generator,
) -> ImageLabels:
    """Draw a view of the source into the region. Its labels come as fractions, and leave in canvas pixels."""
    left, top, right, bottom = region
    room, source_size = np.array([right - left, bottom - top]), np.array(source.shape[1::-1])
    zoom, stretch = random.uniform(-1, 1, 2)
    size = (
        np.array(usual_size[::-1])
        * (1 + (settings.scale or 0)) ** zoom
        * (1 + settings.aspect) ** (stretch * np.array([0.5, -0.5]))
    )
    flipped = random.random(2) < (settings.flip_lr, settings.flip_ud)
    corners = np.where(flipped, 1 - labels.boxes.reshape(-1, 2, 2)[:, ::-1], labels.boxes.reshape(-1, 2, 2)) * size

    slack = settings.shift * room
    lowest, highest = np.minimum(room - size, 0) - slack, np.maximum(room - size, 0) + slack
    offset = random.uniform(lowest, highest)
    if len(corners) and random.random() < 0.5:  # or a small window on a sparse image would mostly be empty
        aim = random.uniform(0.15, 0.85, 2) * room - corners[random.integers(len(corners))].mean(axis=0)
        offset = np.where(size > room + 2 * slack, aim.clip(lowest, highest), offset)

    factors = np.where(flipped, -1, 1) * size / source_size
    # OpenCV maps pixel centres, which lie half a pixel into continuous coordinates.
    origin = offset + flipped * size + (factors - 1) / 2
    matrix = np.array([[factors[0], 0, origin[0]], [0, factors[1], origin[1]]])
    whole = (corners + offset).reshape(-1, 4)
    if angle := _angle(settings, random):
        turn = cv2.getRotationMatrix2D(((room - 1) / 2).tolist(), angle, 1)
        view = _turned_view(source, turn @ np.vstack([matrix, (0, 0, 1)]), room, _colour_matrix(settings, random))
        whole = _turned_boxes(whole, labels.ignored, turn[:, :2], centre=room / 2)
    else:
        view = cv2.warpAffine(source, matrix, room.tolist(), borderValue=GREY)
        start, stop = np.clip([np.ceil(offset), np.floor(offset + size)], 0, room).astype(int)
        if (stop > start).all():  # the padding stays grey, as it is in prediction
            content = view[start[1] : stop[1], start[0] : stop[0]]
            content[:] = cv2.transform(content, _colour_matrix(settings, random))
    pixels[top:bottom, left:right] = view

    boxes = geometry.clip(whole, bottom - top, right - left)
    present = (geometry.sizes(boxes) >= LEAST_SIDE).all(axis=1)
    ignored = labels.ignored | (geometry.areas(boxes) < LEAST_VISIBLE * geometry.areas(whole))
    return ImageLabels(
        (boxes[present] + (left, top, left, top)).astype(np.float32),
        labels.class_ids[present],
        ignored[present],
    )


def _angle(settings: Augmentation, random: np.random.Generator) -> float:
    """In degrees. Nothing is drawn for a key that is off, so the rest of the augmentation does not depend on it."""
    quarters = random.integers(1, 4) if settings.rotate_90 and random.random() < settings.rotate_90 else 0
    return float(90 * quarters + (random.uniform(-1, 1) * settings.rotate if settings.rotate else 0))


def _turned_view(source: np.ndarray, matrix: np.ndarray, room: np.ndarray, colours: np.ndarray) -> np.ndarray:
    view = cv2.warpAffine(source, matrix, room.tolist(), borderValue=GREY)
    is_content = cv2.warpAffine(np.ones(source.shape[:2], np.uint8), matrix, room.tolist())
    return cv2.copyTo(cv2.transform(view, colours), is_content, view)


def _turned_boxes(boxes: np.ndarray, ignored: np.ndarray, rotation: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """An object is taken to be the ellipse in its box: a box round the turned corners would grow by up to 41%.

    An ignore region keeps its corners covered.
    """
    centres, halves = ((boxes[:, :2] + boxes[:, 2:]) / 2 - centre) @ rotation.T + centre, geometry.sizes(boxes) / 2
    reach = np.where(ignored[:, None], halves @ np.abs(rotation.T), np.sqrt(halves**2 @ rotation.T**2))
    return np.hstack([centres - reach, centres + reach])


def _colour_matrix(settings: Augmentation, random: np.random.Generator) -> np.ndarray:
    """Hue, saturation and brightness in one pass: a turn and a scaling of YIQ's chroma plane."""
    hue, saturation, brightness = random.uniform(-1, 1, 3) * (
        settings.hue,
        settings.saturation,
        settings.brightness,
    )
    cosine, sine = (1 + saturation) * math.cos(math.tau * hue), (1 + saturation) * math.sin(math.tau * hue)
    return (1 + brightness) * FROM_YIQ @ np.array([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]]) @ YIQ

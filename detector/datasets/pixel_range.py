"""The range of values in which a dataset of thermal, 12-bit or other deep images has its content."""

import math
from collections.abc import Sequence

import numpy as np

from detector.core.card import PixelRange
from detector.core.errors import InputError
from detector.core.images import read_deep
from detector.core.images.pixels import NO_DATA, is_widened, range_for, value_span
from detector.datasets.dataset import Sample

MOST_IMAGES = 200
MOST_OBJECTS = 20  # of each image
OBJECT_OUTLIERS = 0.05  # in a small box, one hot pixel is a large share
ODD_IMAGES = 0.01  # the share of images at each end that may fall outside, such as frames of a closed shutter


def fit_pixel_range(samples: Sequence[Sample]) -> PixelRange | None:
    """A range that holds the images' values and their objects', however small. None for 8-bit images."""
    spans, dtypes = [], set()
    for sample in samples[:: math.ceil(len(samples) / MOST_IMAGES) or 1]:
        try:
            pixels = read_deep(sample.path)
        except InputError:
            continue  # it is named, with all the others, when the images are decoded
        if pixels is not None and (span := _span_of(pixels, sample.boxes[:MOST_OBJECTS])):
            spans.append(span)
            dtypes.add(pixels.dtype)
    if not spans:
        return None
    lows, highs = np.transpose(spans)
    low, high = np.quantile(lows, ODD_IMAGES, method="nearest"), np.quantile(highs, 1 - ODD_IMAGES, method="nearest")
    return range_for(float(low), float(high), np.result_type(*dtypes))


def _span_of(pixels: np.ndarray, boxes: np.ndarray) -> tuple[float, float] | None:
    if is_widened(pixels):
        return (0, 0xFFFF) if pixels.min() < pixels.max() else None
    whole = value_span(pixels)
    if whole is None:
        return None
    objects = [pixels[top:bottom, left:right] for left, top, right, bottom in boxes.round().astype(int)]
    spans = filter(None, (value_span(each, OBJECT_OUTLIERS) for each in objects))
    ends = [*whole, *(end for span in spans for end in span if end not in NO_DATA)]
    return min(ends), max(ends)

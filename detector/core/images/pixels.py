"""From any depth and any channels to 8-bit RGB, in a way that keeps what the picture shows.

A deep image is one whose values are not uint8: 10 to 16 bits, signed, or floating-point.
"""

import math

import cv2
import numpy as np

from detector.core.card import PixelRange

SENSOR_BITS = (8, 10, 12, 14, 16)
WELL_USED = 0.25  # of a sensor's range: values that span less would keep too few grey levels
MARGIN = 0.05  # of the span, on each side of a stretched range
LEAST_COUNTS = 64  # stretching fewer whole numbers than this would only magnify noise
OUTLIERS = 0.001  # the share of values at each end that are taken for hot or dead pixels
NO_DATA = (0, 65535, -32768, -9999)  # what cameras and maps write where they have no reading
MOST_SAMPLED = 100_000
STRIP = 1 << 18  # values converted at once, which bounds the memory that a large image needs
NEARLY_WHITE = 200


def as_rgb(pixels: np.ndarray, pixel_range: PixelRange | None) -> np.ndarray:
    """(H, W) or (H, W, C) values as contiguous uint8 RGB. A second or a fourth channel is alpha."""
    colour, alpha = split_alpha(pixels)
    if colour.dtype != np.uint8:
        colour = _to_8_bits(colour, pixel_range or _own_range(colour))
    rgb = np.repeat(colour, 3, axis=2) if colour.shape[2] == 1 else np.ascontiguousarray(colour)
    if alpha is None or alpha.max() <= 0:  # screen grabbers pad with a fourth channel of zeros
        return rgb
    if alpha.dtype != np.uint8:
        alpha = _to_8_bits(alpha, PixelRange(0, float(alpha.max())))
    return rgb if alpha.min() == 255 else _flattened(rgb, np.ascontiguousarray(alpha))


def split_alpha(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    pixels = np.atleast_3d(pixels)
    return (pixels[..., :-1], pixels[..., -1]) if pixels.shape[2] in (2, 4) else (pixels, None)


def value_span(pixels: np.ndarray, outliers: float = OUTLIERS) -> tuple[float, float] | None:
    """The lowest and the highest value, apart from stray ones and missing readings."""
    step = max(1, int((pixels.size / MOST_SAMPLED) ** 0.5))
    values = pixels[::step, ::step].ravel()
    values = values[(values > -1e30) & (values < 1e30)] if values.dtype.kind == "f" else values
    readings = values[~np.isin(values, NO_DATA)]
    if len(readings) and readings.min() < readings.max():  # or else the picture is drawn with those very values
        values = readings
    if not len(values):
        return None
    low, high = np.quantile(values, [outliers, 1 - outliers], method="nearest").tolist()
    return (low, high) if low < high else (values.min().item(), values.max().item())


def range_for(low: float, high: float, dtype: np.dtype) -> PixelRange:
    """A sensor's whole range where the values use much of it, as photographs do. Otherwise, their own."""
    is_float = dtype.kind == "f"
    tops = [*([1] if is_float else []), *(1 << bits for bits in SENSOR_BITS)]
    top = next((top for top in tops if (high <= top if is_float else high < top)), None)
    if top and low >= 0 and high - low >= WELL_USED * top:
        return PixelRange(0, top)
    half = max((0.5 + MARGIN) * (high - low), 0 if is_float else LEAST_COUNTS / 2) or 1
    low, high = (low + high) / 2 - half, (low + high) / 2 + half
    return PixelRange(low, high) if is_float else PixelRange(math.floor(low), math.ceil(high))


def is_widened(pixels: np.ndarray) -> bool:
    """Whether these are 8-bit values saved in 16 bits, which need no guess however dark they are."""
    return pixels.dtype == np.uint16 and not any((row % 257).any() for row in pixels)


def _own_range(pixels: np.ndarray) -> PixelRange:
    span = None if is_widened(pixels) else value_span(pixels)
    return range_for(*span, pixels.dtype) if span else PixelRange(0, 1 << 16)


def _to_8_bits(pixels: np.ndarray, pixel_range: PixelRange) -> np.ndarray:
    low, high = np.float64(pixel_range.low), np.float64(pixel_range.high)
    levels = np.empty(pixels.shape, np.uint8)
    rows = max(1, STRIP // pixels[0].size)
    for top in range(0, len(pixels), rows):
        strip = (np.fmin(np.fmax(pixels[top : top + rows], low), high) - low) * 256 / (high - low)  # NaN is black
        levels[top : top + rows] = np.minimum(strip, 255)
    return levels


def _flattened(rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """On white, as a viewer shows it, or on black where white would hide the picture."""
    from PIL import Image

    is_light = min(cv2.mean(rgb, mask=alpha)[:3]) > NEARLY_WHITE
    page = Image.new("RGB", alpha.shape[::-1], "black" if is_light else "white")
    page.paste(Image.fromarray(rgb), mask=Image.fromarray(alpha))
    return np.array(page)

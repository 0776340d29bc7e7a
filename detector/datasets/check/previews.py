"""A contact sheet of a dataset's images with their labels."""

import cv2
import numpy as np

from detector.core.card import PixelRange
from detector.core.drawing import contact_sheet, draw_boxes
from detector.core.images import read_reduced
from detector.datasets.dataset import EVERY_CLASS, Dataset, Sample
from detector.datasets.pixel_range import fit_pixel_range

PREVIEWS, COLUMNS, SIDE = 16, 4, 480


def previews(dataset: Dataset) -> np.ndarray:
    """Images from all through the dataset, with the grey levels that training would give them."""
    samples = dataset.samples
    pixel_range = fit_pixel_range(dataset.splits.get("train") or samples)
    chosen = np.linspace(0, len(samples) - 1, min(PREVIEWS, len(samples))).round().astype(int)
    return contact_sheet(
        [_preview(samples[index], dataset.class_names, pixel_range) for index in chosen], COLUMNS, SIDE
    )


def _preview(sample: Sample, class_names: tuple[str, ...], pixel_range: PixelRange | None) -> np.ndarray:
    """The image is shrunk before it is drawn on, so that its labels stay legible."""
    scale = SIDE / max(sample.height, sample.width)
    size = (max(1, round(sample.width * scale)), max(1, round(sample.height * scale)))
    decoded, _ = read_reduced(sample.path, lambda height, width: scale, pixel_range)
    names = ["" if class_id == EVERY_CLASS else class_names[class_id] for class_id in sample.class_ids]
    labels = [
        f"ignore {name}".strip() if ignored else name for name, ignored in zip(names, sample.ignored, strict=True)
    ]
    return draw_boxes(
        cv2.resize(decoded, size, interpolation=cv2.INTER_AREA), sample.boxes * scale, sample.class_ids, labels
    )

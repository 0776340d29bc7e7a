"""Bringing boxes into the upright image's frame when their file states another size."""

from collections.abc import Callable
from dataclasses import replace

from detector.core.images import Header
from detector.datasets.findings import Findings
from detector.datasets.parsing.raw_labels import LabelledImage, Labels, enclosing

ROUNDING = 1.0  # pixels


def fit_to_image(image: LabelledImage, header: Header, findings: Findings) -> Labels | None:
    """The labels in the image's own pixels, or None if there is no telling what they were drawn on."""
    labels = image.labels
    if labels.size is None or labels.size == header.size or not labels.boxes:
        return labels
    (stated_height, stated_width), (height, width) = labels.size, header.size
    across, down = width / stated_width, height / stated_height
    case = f"{image.path} is {width}×{height}, but {labels.source.name} says {stated_width:g}×{stated_height:g}"
    turn = header.turn

    def upright(x: float, y: float) -> tuple[float, float]:
        return (width - y if turn.mirror_x else y), (height - x if turn.mirror_y else x)

    if _all_inside(labels, height, width) and not _all_inside(labels, stated_height, stated_width):
        findings.warn("Stated sizes that the boxes show to be wrong, not used", case)
        return labels
    if turn.transpose and labels.size == (width, height):
        findings.warn("Photos labelled before their EXIF rotation, boxes turned with them", case)
        return _moved(labels, upright, area_factor=1)
    if abs(stated_height * across - height) <= ROUNDING * max(1, across):
        findings.warn("Images resized since they were labelled, boxes scaled with them", case)
        return _moved(labels, lambda x, y: (x * across, y * down), area_factor=across * down)
    findings.warn("Images of another shape than their labels state, left out", case)
    return None


def _all_inside(labels: Labels, height: float, width: float) -> bool:
    return all(box.corners[2] <= width + ROUNDING and box.corners[3] <= height + ROUNDING for box in labels.boxes)


def _moved(labels: Labels, move: Callable[[float, float], tuple[float, float]], area_factor: float) -> Labels:
    boxes = []
    for box in labels.boxes:
        left, top, right, bottom = box.corners
        if left < right and top < bottom:  # One of no size stays so, and is dropped with the others.
            (x1, y1), (x2, y2) = move(left, top), move(right, bottom)
            box = box._replace(corners=enclosing([x1, y1, x2, y2]), area=box.area * area_factor)
        boxes.append(box)
    return replace(labels, boxes=boxes)

"""Bringing boxes into the upright image's frame when their file states another size.

Either the image has changed since it was labelled, or the stated size is stale. Boxes that fit only one of the two
sizes show which, for their own image and for the others whose sizes differ in the same way.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from detector.core.images import Header
from detector.datasets.findings import Findings
from detector.datasets.parsing.raw_labels import LabelledImage, Labels, enclosing

ROUNDING = 1.0  # pixels
WITNESS_SHARE = 0.1  # of the images that differ in one way, so that one overhanging box does not speak for them all
_ANOTHER_SHAPE = "Images of another shape than their labels state, left out unless stated_sizes= is set"
_REMEDY = (
    "If the images were resized after they were labelled, set stated_sizes=scale. "
    "If the boxes are right as they are written, set stated_sizes=ignore."
)


class _Mismatch(NamedTuple):
    position: int
    image: LabelledImage
    stated: tuple[float, float]
    header: Header

    def __str__(self) -> str:
        (stated_height, stated_width), (height, width) = self.stated, self.header.size
        source = self.image.labels.source.name
        return f"{self.image.path} is {width}×{height}, but {source} says {stated_width:g}×{stated_height:g}"

    @property
    def difference(self) -> str:
        (stated_height, stated_width), (height, width) = self.stated, self.header.size
        if self.header.turn.transpose and self.stated == (width, height):
            return "turned"
        factor = width / stated_width
        if abs(stated_height * factor - height) > ROUNDING * max(1, factor):
            return "reshaped"
        return "enlarged" if factor > 1 else "shrunk"

    @property
    def evidence(self) -> str | None:
        """The value of stated_sizes= that this image's boxes call for, if they fit only one of the sizes."""
        fit_image, fit_stated = (_all_inside(self.image.labels, *size) for size in (self.header.size, self.stated))
        return None if fit_image == fit_stated else "ignore" if fit_image else "scale"


def fit_to_images(
    images: list[LabelledImage], headers: list[Header], choice: str | None, findings: Findings
) -> list[Labels | None]:
    """Each image's labels in its own pixels, or None if there is no telling what they were drawn on."""
    fitted: list[Labels | None] = [image.labels for image in images]
    groups = defaultdict(list)
    for position, (image, header) in enumerate(zip(images, headers, strict=True)):
        if image.labels.boxes and (stated := image.labels.size) and stated != header.size:
            mismatch = _Mismatch(position, image, stated, header)
            groups[mismatch.difference].append(mismatch)
    for difference, group in groups.items():
        verdicts = [choice] * len(group) if choice else _verdicts(group, difference, findings)
        for mismatch, verdict in zip(group, verdicts, strict=True):
            if verdict == "ignore":
                findings.warn("Stated sizes that are not the image's, not used", mismatch)
            elif difference == "turned":
                findings.warn("Photos labelled before their EXIF rotation, boxes turned with them", mismatch)
                fitted[mismatch.position] = _turned(mismatch)
            elif difference == "reshaped" and not choice:  # A crop looks just like a stretch.
                findings.warn(_ANOTHER_SHAPE, mismatch)
                fitted[mismatch.position] = None
            else:
                findings.warn("Images resized since they were labelled, boxes scaled with them", mismatch)
                fitted[mismatch.position] = _scaled(mismatch)
    findings.doubt_if_most(_ANOTHER_SHAPE, sum(bool(image.labels.boxes) for image in images), _REMEDY)
    return fitted


def _verdicts(group: list[_Mismatch], difference: str, findings: Findings) -> list[str | None]:
    own = [mismatch.evidence for mismatch in group]
    witnesses = Counter(filter(None, own))
    agreed = next(iter(witnesses)) if len(witnesses) == 1 and witnesses.total() >= WITNESS_SHARE * len(group) else None
    verdicts = [evidence or agreed for evidence in own]
    # Less than a pixel's difference moves no box far enough to matter.
    undecided = [
        mismatch
        for mismatch, verdict in zip(group, verdicts, strict=True)
        if verdict is None and abs(mismatch.stated[1] - mismatch.header.size[1]) > ROUNDING
    ]
    if undecided and difference in ("enlarged", "shrunk"):
        others = f", and so for {len(undecided) - 1:,} more images" if len(undecided) > 1 else ""
        findings.doubt(f"{undecided[0]}{others}. The boxes do not show which size they were drawn on.", _REMEDY)
    return verdicts


def _all_inside(labels: Labels, height: float, width: float) -> bool:
    return all(
        max(box.corners[::2]) <= width + ROUNDING and max(box.corners[1::2]) <= height + ROUNDING
        for box in labels.boxes
    )


def _turned(mismatch: _Mismatch) -> Labels:
    (height, width), turn = mismatch.header.size, mismatch.header.turn

    def upright(x: float, y: float) -> tuple[float, float]:
        return (width - y if turn.mirror_x else y), (height - x if turn.mirror_y else x)

    return _moved(mismatch.image.labels, upright, area_factor=1)


def _scaled(mismatch: _Mismatch) -> Labels:
    down, across = (actual / stated for actual, stated in zip(mismatch.header.size, mismatch.stated, strict=True))
    return _moved(mismatch.image.labels, lambda x, y: (x * across, y * down), area_factor=across * down)


def _moved(labels: Labels, move: Callable[[float, float], tuple[float, float]], area_factor: float) -> Labels:
    boxes = []
    for box in labels.boxes:
        left, top, right, bottom = box.corners
        corners = enclosing([*move(left, top), *move(right, bottom)])
        boxes.append(box._replace(corners=corners, area=box.area * area_factor))
    return replace(labels, boxes=boxes)

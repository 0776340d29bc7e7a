"""The model card: all that a runtime needs beside the weights. Every checkpoint and export holds one."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from detector.core.errors import InputError

FORMAT_VERSION = 2
METADATA_KEY = "detector.card"
LARGEST_SIDE = 8192

Fraction = Annotated[float, msgspec.Meta(ge=0, le=1)]
Count = Annotated[int, msgspec.Meta(ge=1)]
Positive = Annotated[float, msgspec.Meta(gt=0)]
Side = Annotated[int, msgspec.Meta(ge=16, le=LARGEST_SIDE)]
Size = tuple[int, int]  # height, width
# Not `tuple[Side, Side]`: msgspec 0.23 crashes the collector on a fixed tuple beside a constrained int.
ImageSize = Side | Annotated[tuple[Side, ...], msgspec.Meta(min_length=2, max_length=2)]
Precision = Literal["fp32", "fp16", "int8"]
Resize = Literal["letterbox", "stretch"]
MergeMethod = Literal["nms", "dbscan", "hybrid", "none"]


@dataclass(frozen=True)
class Merging:
    """How the candidates for one object become one box."""

    method: MergeMethod = "nms"
    iou: Fraction = 0.6
    eps: Annotated[float, msgspec.Meta(gt=0, lt=1)] = 0.3  # DBSCAN's neighbours lie within this 1 - IoU
    min_coverage: Positive = 0.25  # the summed score of a DBSCAN core point's neighbours
    max_detections: Count = 300


@dataclass(frozen=True)
class HeldOut:
    """Format version 1 knew a dataset with no validation split by its images' names, and drew one by this seed."""

    fingerprint: str
    seed: int


@dataclass(frozen=True)
class SeenImages:
    """A summary of bounded size of the images that a model and its ancestors were given, in hexadecimal."""

    seed: int
    trained: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{8})*\Z")]  # ranks
    complete_below: int  # every trained rank below this one is listed
    held_out: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{8})*\Z")]  # ranks
    looks: Annotated[str, msgspec.Meta(pattern=r"\A([0-9a-f]{128})*\Z")]  # of a few training images


@dataclass(frozen=True)
class PixelRange:
    """A value of a deep image becomes the 8-bit level floor(256 * (value - low) / (high - low)), kept in 0..255."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise ValueError("A pixel range's low must be below its high")


@dataclass(frozen=True)
class ModelCard:
    class_names: Annotated[tuple[str, ...], msgspec.Meta(min_length=1)]
    image_size: tuple[Side, Side]
    resize: Resize
    coder: str
    constants: dict[str, Any] = field(default_factory=dict)
    merging: Merging = Merging()
    thresholds: dict[str, Fraction] = field(default_factory=dict)  # default confidence, by class name
    tile_scale: Positive | None = None  # input pixels per image pixel, for a model trained on tiles
    renamed_classes: dict[str, str] = field(default_factory=dict)
    held_out: HeldOut | None = None
    target: str = "raw"
    pixel_range: PixelRange | None = None  # for a model trained on images of over 8 bits, such as thermal ones
    seen: SeenImages | None = None
    version: int = FORMAT_VERSION

    def to_json(self) -> str:
        return msgspec.json.encode(self).decode()


@dataclass(frozen=True)
class _Versioned:
    version: int


def parse_card(text: str | bytes, source: Path) -> ModelCard:
    try:
        version = msgspec.json.decode(text, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise InputError(
                f"{source} has format version {version}, and this detector reads up to {FORMAT_VERSION}. "
                "Upgrade detector."
            )
        return msgspec.json.decode(text, type=ModelCard)
    except (msgspec.MsgspecError, TypeError) as error:
        raise InputError(f"{source} has a damaged model card: {error}.") from None


def as_size(size: ImageSize) -> Size:
    return (size, size) if isinstance(size, int) else (size[0], size[1])


def round_up(size: Size, multiple: int) -> Size:
    return -(-size[0] // multiple) * multiple, -(-size[1] // multiple) * multiple

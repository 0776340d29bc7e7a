"""Export's keys, typed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from detector.core.card import Count, Fraction, ImageSize, Precision
from detector.datasets.dataset import Sample
from detector.evaluation.parity import Budget

Thresholds = Literal["auto"] | Fraction | dict[str, Fraction]
InputType = Literal["int8", "uint8"]


@dataclass(frozen=True)
class ExportSettings:
    model: Path
    format: str | None
    precision: Precision | None
    target: str | None
    image_size: ImageSize | None
    out: Path | None
    calibration: Path | None
    calibration_images: Count | None
    opset: int | None
    dynamic: bool
    symmetric: bool
    input_type: InputType | None
    confidence: Fraction | None
    max_detections: Count | None
    thresholds: Thresholds | None
    sample: bool
    parity: Budget


@dataclass(frozen=True)
class ExportImages:
    calibration: Sequence[Path]
    parity: Sequence[Path]
    labels: Sequence[Sample] = ()  # of the parity images, where they have any
    held_out: Sequence[Sample] = ()  # labelled images that the model has not trained on

"""Training's keys, typed. None asks for a value fitted to the dataset and the machine."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from detector.core.card import Count, Fraction, ImageSize, Merging, Positive, Resize
from detector.core.errors import InputError

NonNegative = Annotated[float, msgspec.Meta(ge=0)]
Freeze = Literal[0, 2, 4, 8, 16, 32]


@dataclass(frozen=True)
class HeadSettings:
    name: str
    resize: Resize
    coder: dict[str, Any]
    loss: dict[str, Any]
    layers: dict[str, Any] = field(default_factory=dict)
    merging: Merging = field(default_factory=Merging)


@dataclass(frozen=True)
class Augmentation:
    mosaic: Fraction
    scale: Annotated[float, msgspec.Meta(ge=0, le=2)] | None
    aspect: Fraction
    shift: Fraction
    flip_lr: Fraction
    flip_ud: Fraction
    hue: Fraction
    saturation: Fraction
    brightness: Fraction
    calm: Fraction
    rotate: Annotated[float, msgspec.Meta(ge=0, le=180)] = 0.0
    rotate_90: Fraction = 0.0

    @property
    def close_mosaic(self) -> float:
        """The last share of the run, which has no mosaics. Its key was released as `calm`."""
        return self.calm


@dataclass(frozen=True)
class Optimisation:
    name: Literal["muon", "adamw", "sgd"]
    learning_rate: Positive
    backbone_factor: Positive | None
    neck_factor: Positive | None
    tower_factor: Positive | None
    head_factor: Positive
    momentum: Annotated[float, msgspec.Meta(ge=0, lt=1)]
    weight_decay: NonNegative
    warmup: Fraction
    ema: Fraction


@dataclass(frozen=True)
class TrainSettings:
    head: HeadSettings
    backbone: dict[str, Any]
    neck: dict[str, Any]
    augment: Augmentation
    optimizer: Optimisation
    trainer: dict[str, Any]
    image_size: ImageSize | Literal["auto"]
    epochs: Count | None
    batch_size: Count | None
    seed: Annotated[int, msgspec.Meta(ge=0, lt=2**32)]
    weights: Path | None
    keep_classes: bool
    teacher: Path | None
    teacher_share: Annotated[float, msgspec.Meta(gt=0, le=1)] | None
    extra_images: Path | None
    pretrained: bool | str
    freeze: Freeze | None
    refit_anchors: bool
    balance: Fraction
    class_weights: dict[str, Positive]
    thresholds: dict[str, Fraction]
    tile: bool
    tile_scale: Annotated[float, msgspec.Meta(gt=0, le=8)] | None
    qat: bool
    calibrate_scores: bool
    cuda_graph: bool
    validate_every: Count | None
    workers: Annotated[int, msgspec.Meta(ge=0)] | None
    cache_gb: NonNegative
    logger: str | None
    logger_options: dict[str, Any]
    out: Path | None
    resume: Path | None
    patience: Count | None
    callbacks: list[Any]
    transform: Any

    def require_consistent(self) -> None:
        if self.tile_scale and not self.tile:
            raise InputError("tile_scale= has no effect without tile=true.")
        if self.extra_images and not self.teacher:
            raise InputError("extra_images= needs a teacher= to label them.")
        if self.teacher_share and not self.teacher:
            raise InputError("teacher_share= has no effect without teacher=.")
        if self.teacher and self.cuda_graph:
            raise InputError("cuda_graph=true cannot replay a teacher=. Leave one of them out.")
        if self.keep_classes and (self.qat or not self.weights):
            raise InputError("keep_classes=true needs weights=, the model whose classes are kept, and no qat=true.")
        if self.logger_options and not self.logger:
            raise InputError("logger_options has no effect without logger=.")
        if "log_every_n_steps" in self.trainer and not (self.logger or self.callbacks):
            raise InputError("trainer.log_every_n_steps has no effect without logger= or callbacks=.")
        if self.transform is not None and not callable(self.transform):
            raise InputError(f"transform= takes a function, and {self.transform!r} is not one.")

"""The types of each command's keys, for editors and type checkers. Their defaults and meanings are in configs/."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from detector.core.card import MergeMethod, Precision

PathText = str | os.PathLike[str]
SizeKey = int | Sequence[int]  # a side, or the height and the width
Section = Mapping[str, Any]  # what the command line gives as section.key=value
Group = str | Section  # the name of a file in that config group, or values for the default one
LabelFormat = Literal["coco", "yolo", "kitti", "label_studio"]


class CommandKeys(TypedDict, total=False):
    config_dir: PathText | None


class DatasetKeys(CommandKeys, total=False):
    data: PathText | Sequence[PathText] | None
    data_format: str | None
    drop_classes: Sequence[str]
    rename_classes: Mapping[str, str]
    missing_labels: Literal["background", "skip"] | None
    box_format: Literal["xywh", "xyxy", "cxcywh"] | None
    crowd_boxes: Literal["ignore", "objects"] | None
    stated_sizes: Literal["scale", "ignore"] | None
    yolo_rows: Literal["polygons", "keypoints"] | None
    yolo_names: Literal["own", "joined"] | None
    unlabelled_classes: Literal["ignore", "background"] | None
    unreadable_images: Literal["stop", "skip"]
    doubtful_labels: Literal["stop", "accept"]


class ResultKeys(TypedDict, total=False):
    """What shapes a result. A loaded model's `predict` takes these too."""

    classes: str | int | Sequence[str | int] | None
    confidence: float | Mapping[str, float] | None
    merge: MergeMethod | Mapping[str, MergeMethod] | None
    iou: float | None
    eps: float | None
    min_coverage: float | None
    max_detections: int | None
    tta: bool | None
    tta_scales: Sequence[float] | None
    tta_flips: Sequence[Literal["none", "lr", "ud"]] | None
    tile: bool | None
    tile_scale: float | None


class PredictorKeys(CommandKeys, ResultKeys, total=False):
    model: PathText
    image_size: SizeKey | None
    threads: int | None
    class_names: Sequence[str] | None


class PredictKeys(PredictorKeys, total=False):
    source: PathText | int
    track: bool
    timeout: float | None
    reconnect: float | None
    out: PathText | None
    draw: bool
    font: PathText
    labels: Sequence[LabelFormat]
    data: PathText | Sequence[PathText] | None
    data_format: str | None


class EvaluateKeys(PredictorKeys, DatasetKeys, total=False):
    split: str
    out: PathText | None


class BenchmarkKeys(PredictorKeys, total=False):
    source: PathText
    precision: Precision | Sequence[Precision] | None
    format: Literal["onnx", "tflite"] | None
    runs: int
    profile: bool


class CheckKeys(DatasetKeys, total=False):
    classes: Sequence[str] | None
    model: PathText | None
    class_names: Sequence[str] | None
    threads: int | None
    image_size: SizeKey | None
    out: PathText | None


class ExportKeys(DatasetKeys, total=False):
    model: PathText
    format: Literal["onnx", "tflite"] | None
    precision: Precision | None
    target: str | None
    image_size: SizeKey | None
    out: PathText | None
    calibration: PathText | None
    calibration_images: int | None
    opset: int | None
    dynamic: bool
    symmetric: bool
    input_type: Literal["int8", "uint8"] | None
    confidence: float | None
    max_detections: int | None
    thresholds: Literal["auto"] | float | Mapping[str, float] | None
    sample: bool
    parity: bool | Section


class LightningKeys(DatasetKeys, total=False):
    config: PathText | None
    experiment: str | None
    backbone: Group
    neck: Group
    head: Group
    optimizer: Group
    augment: Section
    transform: Callable[..., Any] | str | Section | None
    classes: Sequence[str] | None
    weights: PathText | None
    keep_classes: bool
    teacher: PathText | None
    teacher_share: float | None
    extra_images: PathText | None
    pretrained: bool | PathText
    image_size: SizeKey | Literal["auto"]
    epochs: int | None
    batch_size: int | None
    seed: int
    freeze: Literal[0, 2, 4, 8, 16, 32] | None
    refit_anchors: bool
    balance: float
    class_weights: Mapping[str, float]
    thresholds: Mapping[str, float]
    tile: bool
    tile_scale: float | None
    qat: bool
    workers: int | None
    cache_gb: float
    cuda_graph: bool


class TrainKeys(LightningKeys, total=False):
    out: PathText | None
    resume: PathText | None
    patience: int | None
    calibrate_scores: bool
    validate_every: int | None
    callbacks: Group | Sequence[Any] | None
    logger: str | None
    logger_options: Section
    trainer: Section


class CompressKeys(DatasetKeys, total=False):
    model: PathText
    speedup: float | None
    max_mb: float | None
    max_ms: float | None
    steps: int | None
    epochs: int | None
    qat: bool | Literal["auto"]
    out: PathText | None
    resume: PathText | None
    seed: int
    batch_size: int | None
    balance: float | None
    class_weights: Mapping[str, float]
    workers: int | None
    cache_gb: float | None
    extra_images: PathText | None
    augment: Section
    optimizer: Section
    trainer: Section

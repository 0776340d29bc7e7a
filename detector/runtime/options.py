"""What a user can ask of a prediction, and what that comes to for a given model."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Self, TypeVar

import msgspec
import numpy as np

from detector.core.card import Count, Fraction, MergeMethod, Merging, ModelCard, Positive
from detector.core.errors import InputError, require_choice
from detector.runtime.postprocessing.tta import FLIPS, SCALES, Flip, Scale, View

DEFAULT_CONFIDENCE = 0.25
DEFAULT_TIMEOUT = 10.0
ABOVE_ANY_SCORE = 2.0
NO_LIMIT = 1 << 40
Value = TypeVar("Value")


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """None leaves a choice to the model's card. A mapping gives a value for each class that it names."""

    confidence: Fraction | dict[str, Fraction] | None = None
    classes: tuple[str | int, ...] | None = None
    merge: MergeMethod | dict[str, MergeMethod] | None = None
    iou: Fraction | None = None
    eps: Annotated[float, msgspec.Meta(gt=0, lt=1)] | None = None
    min_coverage: Positive | None = None
    max_detections: Count | None = None
    tta: bool | None = None
    tta_scales: Annotated[tuple[Scale, ...], msgspec.Meta(min_length=1)] | None = None
    tta_flips: tuple[Flip, ...] | None = None
    tile: bool | None = None
    tile_scale: Annotated[float, msgspec.Meta(gt=0, le=8)] | None = None


@dataclass(frozen=True, kw_only=True)
class StreamOptions:
    track: bool = False
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86400)] | None = None
    reconnect: Annotated[float, msgspec.Meta(ge=0)] | None = None  # None keeps trying

    @property
    def timeout_seconds(self) -> float:
        return self.timeout or DEFAULT_TIMEOUT


@dataclass(frozen=True)
class Plan:
    thresholds: np.ndarray  # for each class; above 1 for one that is not wanted
    merging: Merging
    methods: list[MergeMethod] | None
    views: tuple[View, ...]
    tile: bool
    tile_scale: float | None

    @property
    def unmerged(self) -> np.ndarray:
        """For each class, whether it has merge=none."""
        return np.broadcast_to(np.array(self.methods or self.merging.method) == "none", self.thresholds.shape)

    @classmethod
    def of(cls, options: PredictOptions, card: ModelCard, fixed_shape: bool) -> Self:
        names = card.class_names
        defaults = _by_class(card.thresholds, names, [DEFAULT_CONFIDENCE] * len(names))
        thresholds = np.array(_by_class(options.confidence, names, defaults), np.float32)
        if options.classes is not None:
            wanted = [_class_id(name, names) for name in options.classes]
            thresholds[np.isin(np.arange(len(names)), wanted, invert=True)] = ABOVE_ANY_SCORE

        methods = _by_class(options.merge, names, [card.merging.method] * len(names))
        given = {key: getattr(options, key) for key in ("iou", "eps", "min_coverage", "max_detections")}
        if set(methods) == {"none"}:
            given["max_detections"] = options.max_detections or NO_LIMIT
        merging = replace(card.merging, method=methods[0], **{k: v for k, v in given.items() if v is not None})
        if card.target == "detections" and (set(methods) != {"nms"} or merging.iou > card.merging.iou):
            raise InputError(
                f"This file does its own NMS, at iou={card.merging.iou}. "
                "For a higher iou= or another merge=, export with target=raw."
            )

        tile_scale = options.tile_scale or card.tile_scale
        tile = tile_scale is not None if options.tile is None else options.tile
        tta = bool(options.tta_scales or options.tta_flips) if options.tta is None else options.tta
        _require_effect(options, set(methods), tta, tile)
        by_class = methods if len(set(methods)) > 1 else None
        return cls(thresholds, merging, by_class, _views(options, fixed_shape) if tta else (), tile, tile_scale)


def _require_effect(options: PredictOptions, methods: set[MergeMethod], tta: bool, tile: bool) -> None:
    clusters = bool(methods & {"dbscan", "hybrid"})
    suppresses = bool(methods & {"nms", "hybrid"}) or (clusters and (tta or tile))  # views and tiles meet in NMS
    conditions = {
        "iou": (suppresses, "merge=nms or merge=hybrid"),
        "eps": (clusters, "merge=dbscan or merge=hybrid"),
        "min_coverage": (clusters, "merge=dbscan or merge=hybrid"),
        "tta_scales": (tta, "tta=true"),
        "tta_flips": (tta, "tta=true"),
        "tile_scale": (tile, "tile=true"),
    }
    for key, (is_met, condition) in conditions.items():
        if getattr(options, key) is not None and not is_met:
            raise InputError(f"{key}= has no effect without {condition}. Set that, or leave out {key}=.")


def _by_class(given: Value | Mapping[str, Value] | None, names: tuple[str, ...], defaults: list[Value]) -> list[Value]:
    if given is None:
        return defaults
    if not isinstance(given, Mapping):
        return [given] * len(names)
    by_id = {_class_id(name, names): value for name, value in given.items()}
    return [by_id.get(class_id, default) for class_id, default in enumerate(defaults)]


def _class_id(name: str | int, names: tuple[str, ...]) -> int:
    """A class by its name or, where no class has that name, by its index."""
    if (isinstance(name, int) or name not in names) and str(name).isdecimal() and int(name) < len(names):
        return int(name)
    require_choice("class", name, names)
    return names.index(name)


def _views(options: PredictOptions, fixed_shape: bool) -> tuple[View, ...]:
    scales = options.tta_scales or SCALES
    flips = options.tta_flips or tuple(FLIPS[index % 2] for index in range(len(scales)))
    if len(flips) != len(scales):
        raise InputError(f"tta_flips needs one of none, lr or ud for each of the {len(scales)} tta_scales.")
    if fixed_shape and max(scales) > 1:
        raise InputError("A file of fixed shape cannot take tta_scales above 1. Export it at a larger size.")
    return tuple(map(View, scales, flips))

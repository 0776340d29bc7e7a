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
    tta: bool = False
    tta_scales: Annotated[tuple[Scale, ...], msgspec.Meta(min_length=1)] = SCALES
    tta_flips: tuple[Flip, ...] | None = None
    tile: bool | None = None
    tile_scale: Annotated[float, msgspec.Meta(gt=0, le=8)] | None = None


@dataclass(frozen=True)
class Plan:
    thresholds: np.ndarray  # for each class; above 1 for one that is not wanted
    merging: Merging
    methods: list[MergeMethod] | None
    views: tuple[View, ...]
    tile: bool
    tile_scale: float | None

    @classmethod
    def of(cls, options: PredictOptions, card: ModelCard, fixed_shape: bool) -> Self:
        names = card.class_names
        defaults = _by_class(card.thresholds, names, [DEFAULT_CONFIDENCE] * len(names))
        thresholds = np.array(_by_class(options.confidence, names, defaults), np.float32)
        if options.classes is not None:
            wanted = [_class_id(name, names) for name in options.classes]
            thresholds[np.isin(np.arange(len(names)), wanted, invert=True)] = 2

        methods = _by_class(options.merge, names, [card.merging.method] * len(names))
        if card.target == "detections" and set(methods) != {"nms"}:
            raise InputError("This file does its own NMS. For another merge=, export with target=raw.")
        given = {key: getattr(options, key) for key in ("iou", "eps", "min_coverage", "max_detections")}
        merging = replace(card.merging, method=methods[0], **{k: v for k, v in given.items() if v is not None})

        tile = card.tile_scale is not None if options.tile is None else options.tile
        views = _views(options, fixed_shape) if options.tta else ()
        by_class = methods if len(set(methods)) > 1 else None
        return cls(thresholds, merging, by_class, views, tile, options.tile_scale or card.tile_scale)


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
    scales = options.tta_scales
    flips = options.tta_flips or tuple(FLIPS[index % 2] for index in range(len(scales)))
    if len(flips) != len(scales):
        raise InputError(f"tta_flips needs one of none, lr or ud for each of the {len(scales)} tta_scales.")
    if fixed_shape and max(scales) > 1:
        raise InputError("A file of fixed shape cannot take tta_scales above 1. Export it at a larger size.")
    return tuple(map(View, scales, flips))

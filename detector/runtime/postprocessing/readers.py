"""From each export target's outputs for one image to candidates on the canvas."""

from collections.abc import Callable, Mapping

import numpy as np

from detector.coding import build_coder
from detector.coding.decoding import Output, decode_passing, passing_scores
from detector.core.card import ModelCard
from detector.core.detections import Detections
from detector.core.errors import require_choice

Reader = Callable[[Mapping[str, Output], float], Detections]


def build_reader(card: ModelCard, channels_last: bool) -> Reader:
    require_choice("target", card.target, READERS)
    return READERS[card.target](card, channels_last)


def _raw_maps(card: ModelCard, channels_last: bool) -> Reader:
    coder = build_coder(card)

    def read(outputs: Mapping[str, Output], confidence: float) -> Detections:
        maps = {name: _as_channels_last(output, channels_last) for name, output in outputs.items()}
        return decode_passing(coder, maps, confidence)

    return read


def _peoplenet_maps(card: ModelCard, channels_last: bool) -> Reader:
    coder = build_coder(card)

    def read(outputs: Mapping[str, Output], confidence: float) -> Detections:
        # Files disagree on names and order, but coverage is always the smaller.
        by_size = sorted(outputs.values(), key=lambda output: output.stored.size)
        maps = [_as_channels_last(output, channels_last) for output in by_size]
        return decode_passing(coder, dict(zip(coder.maps, maps, strict=True)), confidence, activated=True)

    return read


def _yolov5_rows(card: ModelCard, channels_last: bool) -> Reader:
    def read(outputs: Mapping[str, Output], confidence: float) -> Detections:
        output = next(iter(outputs.values()))
        passing = output.holding(output.stored[:, 4]).may_reach(confidence)
        rows = output.holding(output.stored[passing]).real()
        centre, half_size = rows[:, :2], rows[:, 2:4] / 2
        boxes = np.concatenate([centre - half_size, centre + half_size], axis=1)
        return passing_scores(boxes, rows[:, 4:5] * rows[:, 5:], np.zeros_like(passing), confidence)

    return read


def _final_detections(card: ModelCard, channels_last: bool) -> Reader:
    height, width = card.image_size

    def read(outputs: Mapping[str, Output], confidence: float) -> Detections:
        boxes, classes, scores, count = (output.real() for output in outputs.values())
        corners = boxes[:, [1, 0, 3, 2]] * np.array([width, height] * 2, np.float32)
        found = Detections(corners, scores, classes.astype(np.int64))[: int(count)]
        return found[found.scores >= np.float32(confidence)]

    return read


def _as_channels_last(output: Output, already: bool) -> Output:
    return output if already else output.holding(output.stored.transpose(1, 2, 0))


READERS = {
    "raw": _raw_maps,
    "yolov5": _yolov5_rows,
    "deepstream": _peoplenet_maps,
    "peoplenet": _peoplenet_maps,
    "detections": _final_detections,
}

"""Opening ONNX and TFLite files: ours by their card, and other people's by the shape of their outputs."""

import ast
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from detector.core.card import METADATA_KEY, Merging, ModelCard, Size, parse_card, round_up
from detector.core.console import warn
from detector.core.errors import InputError, first_line
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.runtime.predictor import Predictor
from detector.runtime.verification import verified_predictor

if TYPE_CHECKING:
    from detector.runtime.backends.litert import LiteRtBackend
    from detector.runtime.backends.onnx_runtime import OnnxBackend

EXPORTED_SUFFIXES = (".onnx", ".tflite")
YOLOV5_SIZE = (640, 640)
YOLOV5_ANCHORS = 3


def open_backend(path: Path, threads: int) -> "OnnxBackend | LiteRtBackend":
    """Imports only the library that this file needs: a device may have just that one."""
    if path.suffix.lower() == ".onnx":
        from detector.runtime.backends.onnx_runtime import OnnxBackend

        return OnnxBackend(path, threads)
    from detector.runtime.backends.litert import LiteRtBackend

    return LiteRtBackend(path, threads)


def load_exported(
    path: Path, threads: int, image_size: Size | None = None, class_names: Sequence[str] | None = None
) -> Predictor:
    backend = open_backend(path, threads)
    if image_size and backend.fixed_size and image_size != backend.fixed_size:
        raise InputError(
            f"{path} has the fixed input size {list(backend.fixed_size)}. "
            f"Leave out image_size, or export it again at {list(image_size)}."
        )
    size = backend.fixed_size or (round_up(image_size, SIZE_MULTIPLE) if image_size else None)
    if METADATA_KEY in backend.metadata:
        card = parse_card(backend.metadata[METADATA_KEY], path)
        card = replace(card, image_size=size or round_up(card.image_size, SIZE_MULTIPLE))
    else:
        card = _recognise(path, backend, size or YOLOV5_SIZE)
        if class_names is None and card.class_names == _numbered(len(card.class_names)):
            warn(f"{path} does not name its classes, so they are numbered. Name them with class_names=[...].")
    return verified_predictor(path, backend, card, class_names)


def output_shapes(path: Path, backend: "OnnxBackend | LiteRtBackend", size: Size) -> list[tuple[int, ...]]:
    """For one image, without the batch's axis."""
    try:
        outputs = backend.run(np.zeros((1, *size, 3), np.uint8))
    except Exception as error:  # the runtimes' errors share no narrower base
        raise InputError(f"{path} does not run on an image of {size[1]}×{size[0]}: {first_line(error)}") from None
    return [np.shape(output.stored)[1:] for output in outputs.values()]


def _recognise(path: Path, backend: "OnnxBackend | LiteRtBackend", size: Size) -> ModelCard:
    shapes = output_shapes(path, backend, size)
    if len(shapes) == 2 and all(len(shape) == 3 for shape in shapes):
        coverage, boxes = sorted(shapes)
        for channels_last, (count, _, columns) in ((False, coverage), (True, np.roll(coverage, 1).tolist())):
            if boxes == tuple(np.multiply(coverage, (1, 1, 4) if channels_last else (4, 1, 1))):
                backend.channels_last = channels_last
                constants = {"stride": -(-size[1] // columns)}
                merging = Merging(iou=0.5)  # as NVIDIA configures PeopleNet
                return ModelCard(_numbered(count), size, "stretch", "gridbox", constants, merging, target="peoplenet")

    # YOLOv5's TFLite files are left out: their rows have this shape but other units.
    row_counts = np.cumsum([YOLOV5_ANCHORS * (size[0] // s) * (size[1] // s) for s in (8, 16, 32, 64)])[2:]
    is_rows = len(shapes[0]) == 2 and shapes[0][0] in row_counts and shapes[0][1] > 5
    if is_rows and path.suffix.lower() == ".onnx" and (len(shapes) == 1 or len(shapes[1]) == 4):
        names = _yolov5_names(path, backend.metadata.get("names"), shapes[0][1] - 5)
        return ModelCard(names, size, "letterbox", "yolo", target="yolov5")

    raise InputError(
        f"{path} has no model card, and its outputs {shapes} are neither PeopleNet's coverage and boxes "
        "nor the rows of a YOLOv5 detector in ONNX."
    )


def _yolov5_names(path: Path, text: str | None, count: int) -> tuple[str, ...]:
    if text is None:
        return _numbered(count)
    try:
        names = ast.literal_eval(text)
        return tuple(str(names[index]) for index in range(count))
    except (ValueError, SyntaxError, LookupError, TypeError):
        raise InputError(f"{path} has {count} classes, but its 'names' metadata does not list them.") from None


def _numbered(count: int) -> tuple[str, ...]:
    return tuple(f"class_{index}" for index in range(count))

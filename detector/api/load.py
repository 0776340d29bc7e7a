"""detector.load"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from detector.core.card import Count, ImageSize, as_size, round_up
from detector.core.checking import checked, plain
from detector.core.errors import InputError
from detector.core.parallel import core_count
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.runtime.exported import load_exported
from detector.runtime.predictor import Predictor
from detector.runtime.verification import verified_predictor
from detector.zoo.model_files import is_export, model_file

MODEL_KEY = {"model": "a .ckpt, .pt, .onnx or .tflite file, or a name from `detector models`"}


@dataclass(frozen=True)
class ModelKeys:
    model: Path
    image_size: ImageSize | None
    threads: Count | None
    class_names: tuple[str, ...] | None


def load(
    model: str | os.PathLike[str],
    image_size: int | Sequence[int] | None = None,
    threads: int | None = None,
    class_names: Sequence[str] | None = None,
) -> Predictor:
    """Open a checkpoint, a YOLO .pt, or an ONNX or TFLite file. Nothing in the file is ever run as code.

    Args:
        model: The file, a run's folder, which stands for its best checkpoint, or a name such as "yolox-nano".
        image_size: The input's side, or its height and width. By default, the model's own.
        threads: How many cores the network may use. By default, all.
        class_names: Names for a file that has none, or in place of its own.

    Returns:
        A model with `predict`, `predict_all` and `predict_stream`, which may be called from several threads.

    Example:
        >>> model = detector.load("best-int8.tflite", threads=2)
        >>> found = model.predict("street.jpg")
    """
    return load_configured(
        plain({"model": model, "image_size": image_size, "threads": threads, "class_names": class_names})
    )


def load_configured(config: Mapping[str, Any]) -> Predictor:
    keys = checked(config, ModelKeys)
    path, size = model_file(keys.model), as_size(keys.image_size) if keys.image_size else None
    if is_export(path):
        return load_exported(path, keys.threads or core_count(), size, keys.class_names)
    if not find_spec("torch"):
        raise InputError(f"Opening {path} needs the full install, with torch. Export it there, and bring the export.")

    from detector.models.checkpoint import read_checkpoint
    from detector.models.thread_limit import ThreadLimited
    from detector.quantization.inference import checkpoint_predictor

    checkpoint = read_checkpoint(path)
    card = replace(checkpoint.card, image_size=round_up(size or checkpoint.card.image_size, SIZE_MULTIPLE))
    backend = checkpoint_predictor(checkpoint, card).backend
    if keys.threads:
        backend = ThreadLimited(backend, keys.threads)
    return verified_predictor(path, backend, card, keys.class_names)

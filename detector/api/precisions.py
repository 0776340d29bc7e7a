"""One model's files in each precision, for `benchmark` to time side by side."""

import re
from collections.abc import Collection, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import get_args

from detector.api.config import compose
from detector.api.quiet import quiet
from detector.core.card import Precision, Size
from detector.core.checking import checked
from detector.core.console import track, warn
from detector.core.errors import InputError
from detector.runtime.exported import EXPORTED_SUFFIXES

PRECISIONS: tuple[Precision, ...] = get_args(Precision)
CALIBRATION_IMAGES = 2  # the ranges do not change a file's speed


def files_beside(export: Path, precisions: Collection[Precision], must_exist: bool) -> dict[str, Path]:
    """The files that `detector export` named as it named this one: best.onnx, best-fp16.onnx, best-int8.tflite."""
    stem = re.sub(r"-(fp16|int8)$", "", export.stem)
    found: dict[str, Path] = {}
    for precision in precisions:
        name = stem if precision == "fp32" else f"{stem}-{precision}"
        files = [file for suffix in EXPORTED_SUFFIXES if (file := export.with_name(name + suffix)).is_file()]
        if must_exist and not files:
            raise InputError(
                f"precision={precision} needs {name}{export.suffix} beside {export}. "
                "Export it there, or give the checkpoint as model=."
            )
        found |= {file.name: file for file in files if file != export}
    return found


def trial_exports(
    model: Path, file_format: str, precisions: Collection[Precision], size: Size, images: Sequence[Path], folder: Path
) -> dict[str, Path]:
    """Write the checkpoint in each precision, with no check of parity. One that cannot be written is reported."""
    if not precisions:
        return {}
    from detector.exporters.planning import draw_blueprint
    from detector.exporters.run import unproven_content
    from detector.exporters.settings import ExportImages, ExportSettings
    from detector.exporters.tflite_file import Converter
    from detector.models.checkpoint import read_checkpoint

    files = {}
    with quiet(), Converter() if file_format == "tflite" else nullcontext() as converter:
        checkpoint, calibration = read_checkpoint(model), ExportImages(images[:CALIBRATION_IMAGES], ())
        for precision in track(precisions, "Exporting", len(precisions)):
            keys = {"model": model, "format": file_format, "precision": precision, "image_size": size}
            settings, name = checked(compose("export", keys), ExportSettings), f"{file_format} {precision}"
            try:
                blueprint = draw_blueprint(settings, checkpoint.card, bool(checkpoint.description.ranges))
                content = unproven_content(settings, checkpoint, blueprint, calibration, converter)
            except InputError as error:
                warn(f"{name} is left out: {error}")
                continue
            files[name] = folder / f"{precision}.{file_format}"
            files[name].write_bytes(content)
    return files

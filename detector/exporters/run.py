"""One export: write a draft, prove it against the checkpoint, and only then give it its name."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from detector.coding import build_coder
from detector.core.card import as_size, round_up
from detector.core.console import say, warn
from detector.core.errors import InputError, ParityError
from detector.core.files import atomic, make_folder, output_folder, write_json
from detector.core.parallel import core_count
from detector.evaluation.metrics import EVALUATION_CONFIDENCE
from detector.evaluation.parity import check_parity
from detector.exporters import companions, report
from detector.exporters.inspection import inspect_file
from detector.exporters.settings import ExportImages, ExportSettings
from detector.exporters.targets import Blueprint, choose_target
from detector.exporters.tflite_file import Converter
from detector.models import tracing
from detector.models.checkpoint import Checkpoint
from detector.quantization.calibration import calibrate, canvases, spread
from detector.quantization.inference import reference_predictor
from detector.quantization.layout import integer_graph
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.runtime.exported import load_exported

OPSETS = range(11, 21)
FIRST_INT8_OPSET = 13  # for scales by channel


@dataclass(frozen=True)
class ExportedFile:
    path: Path
    parity: dict[str, Any] | None  # as in FILE.parity.json
    companions: list[Path]

    def __fspath__(self) -> str:
        return str(self.path)


def draw_blueprint(settings: ExportSettings, file_format: str, checkpoint: Checkpoint) -> Blueprint:
    card, coder = checkpoint.card, build_coder(checkpoint.card)
    precision = settings.precision or ("int8" if file_format == "tflite" else "fp32")
    target = choose_target(settings.target, file_format, coder)
    size = round_up(as_size(settings.image_size or card.image_size), SIZE_MULTIPLE)
    if settings.image_size and size != as_size(settings.image_size):
        say(f"image_size is rounded up to {list(size)}: its sides must be multiples of {SIZE_MULTIPLE}.")
    merging = replace(card.merging, max_detections=settings.max_detections or card.merging.max_detections)
    is_final = target == "detections"

    opsets = range(FIRST_INT8_OPSET, OPSETS.stop) if precision == "int8" else OPSETS
    if file_format == "onnx" and settings.opset not in opsets:
        raise InputError(
            f"opset={settings.opset} cannot be written. For {precision}, choose from {opsets[0]} to {opsets[-1]}."
        )
    if settings.dynamic and (file_format != "onnx" or is_final):
        raise InputError("dynamic=true needs format=onnx, and a target other than detections.")
    if settings.input_type and (file_format, precision, target) != ("tflite", "int8", "raw"):
        raise InputError("input_type applies only to format=tflite precision=int8 target=raw.")

    card = replace(
        card, image_size=size, target=target, merging=replace(merging, method="nms") if is_final else merging
    )
    input_type = settings.input_type or ("uint8" if is_final else "int8")
    confidence = settings.confidence if is_final else EVALUATION_CONFIDENCE
    return Blueprint(card, coder, file_format, precision, input_type, confidence, settings.opset, settings.dynamic)


def export_checkpoint(
    settings: ExportSettings,
    checkpoint: Checkpoint,
    blueprint: Blueprint,
    images: ExportImages,
    converter: Converter | None,
) -> ExportedFile:
    """`converter` is TensorFlow's, for a TFLite file."""
    if blueprint.precision != "int8":  # a float file is compared with the float network, even after qat=true
        checkpoint = replace(checkpoint, description=replace(checkpoint.description, ranges=None))
    card, path = blueprint.card, _destination(settings, blueprint)
    companions.check_names(path, card)
    report_path, summary = companions.beside(path, "parity.json"), None

    with atomic(path) as draft:
        shares = _write(draft, checkpoint, blueprint, images.calibration, settings.calibration_images, converter)
        contents = inspect_file(draft)
        say(f"{blueprint.precision} {blueprint.format}, target={card.target}: {contents.describe()}")
        if settings.parity.enabled:
            reference = reference_predictor(checkpoint, replace(card, target="raw"))
            paths, labels = (spread(each, settings.parity.images) for each in (images.parity, images.labels))
            exported = load_exported(draft, core_count())
            parity = check_parity(
                reference, exported, paths, labels, blueprint.precision, settings.parity, blueprint.confidence
            )
            report.show_parity(parity)
            summary = report.full_report(parity, contents, blueprint, settings, shares)
            if parity.failures:
                left = f"The earlier {path} is untouched" if path.exists() else f"{path} was not written"
                report_path = companions.beside(path, "rejected.json") if path.exists() else report_path
                write_json(report_path, summary)
                raise ParityError(
                    f"{report.explain_failure(parity, blueprint, settings, shares)}\n{left}. Details: {report_path}"
                )
        report_path.unlink(missing_ok=True)  # it vouches for an earlier file

    written = companions.write_companions(path, card, blueprint.precision)
    if summary:
        write_json(report_path, summary)
        written.insert(0, report_path)
    else:
        warn("Parity was not checked.")
    if settings.sample:
        written.append(companions.write_sample(path, next(canvases(images.parity, card))))
    return ExportedFile(path, summary, written)


def _write(
    path: Path,
    checkpoint: Checkpoint,
    blueprint: Blueprint,
    images: Sequence[Path],
    count: int,
    converter: Converter | None,
) -> dict[str, float]:
    """Returns each layer's share of the int8 error, if the ranges were chosen here."""
    network, ranges, shares = checkpoint.network(), checkpoint.description.ranges, {}
    if blueprint.precision == "int8" and not ranges:
        with _one_core_spare():
            calibration = calibrate(network, blueprint.card, images, count)
        ranges, shares = calibration.ranges, calibration.shares
    if converter:
        graph = tracing.trace(network, blueprint.card.image_size)
        converter.write(path, integer_graph(graph) if ranges else graph, blueprint, ranges)
    else:
        from detector.exporters.onnx_file import write_onnx

        write_onnx(path, network, blueprint, ranges)
    return shares


@contextmanager
def _one_core_spare() -> Iterator[None]:
    """TensorFlow is starting up on it, and torch's threads all wait whenever one of them is displaced."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _destination(settings: ExportSettings, blueprint: Blueprint) -> Path:
    """By default a free name in the checkpoint's run folder or, for a file from elsewhere, in a new one."""
    out, suffix = settings.out, f".{blueprint.format}"
    if out and out.suffix.lower() == suffix and not out.is_dir():
        make_folder(out.parent)
        return out
    if out and out.suffix and not out.is_dir():
        raise InputError(f"out={out} must end in {suffix}, or be a folder.")
    in_a_run = (settings.model.parent / "config.yaml").exists()
    folder = output_folder(out or (settings.model.parent if in_a_run else None), "export")
    stem = settings.model.stem + ("" if blueprint.precision == "fp32" else f"-{blueprint.precision}")
    path, number = folder / f"{stem}{suffix}", 1
    while path.exists():
        number += 1
        path = folder / f"{stem}-{number}{suffix}"
    return path

"""One export: write a draft, prove it against the checkpoint, and only then give it its name."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from detector.core.console import say, warn
from detector.core.errors import ParityError
from detector.core.outputs import Outputs
from detector.core.parallel import core_count
from detector.evaluation.metrics import EVALUATION_CONFIDENCE
from detector.evaluation.parity import Parity, Reference, check_parity
from detector.exporters import companions, coral, report
from detector.exporters.destination import destination
from detector.exporters.frigate import warn_of_faint_thresholds
from detector.exporters.inspection import inspect_file
from detector.exporters.proof import run_checkpoint
from detector.exporters.settings import ExportImages, ExportSettings
from detector.exporters.targets import Blueprint
from detector.exporters.tflite_file import Converter
from detector.exporters.thresholds import with_thresholds
from detector.graph.folding import for_export
from detector.graph.tracing import trace
from detector.models.checkpoint import Checkpoint, Ranges
from detector.quantization.calibration import IMAGES, calibrate, canvases
from detector.quantization.equalization import equalized
from detector.runtime.exported import load_exported

Writer = Callable[[Blueprint], bytes]


@dataclass(frozen=True)
class ExportedFile:
    path: Path
    parity: dict[str, Any] | None  # as in FILE.parity.json
    companions: list[Path]

    def __fspath__(self) -> str:
        return str(self.path)


def export_checkpoint(
    settings: ExportSettings,
    checkpoint: Checkpoint,
    blueprint: Blueprint,
    images: ExportImages,
    converter: Converter | None,
) -> ExportedFile:
    """`converter` is TensorFlow's, for a TFLite file."""
    checkpoint = _in_precision(checkpoint, blueprint)
    card, summary = with_thresholds(blueprint.card, settings.thresholds, checkpoint, images.held_out), None
    blueprint = replace(blueprint, card=card)
    if settings.target == "frigate":
        warn_of_faint_thresholds(card)
    with destination(settings, blueprint) as (outputs, path), ExitStack() as drafts:
        contents = companions.texts(path, blueprint)
        with _one_core_spare():
            write, shares = _writer(settings, checkpoint, blueprint, images, converter)
            content, reference = _write_beside_reference(write, settings, checkpoint, blueprint, images)
        draft = drafts.enter_context(outputs.draft(path))
        draft.write_bytes(content)
        inspected = inspect_file(draft)
        say(f"{blueprint.precision} {blueprint.format}, target={blueprint.target_name}: {inspected.describe()}")
        if card.pixel_range:
            say(companions.pixel_rule(card.pixel_range))

        if reference:
            parity = _prove(draft, write, reference, settings, blueprint)
            report.show_parity(parity)
            summary = report.full_report(parity, inspected, blueprint, settings, shares)
            if parity.failures:
                raise _rejection(outputs, path, summary, report.explain_failure(parity, blueprint, settings, shares))
            contents = {companions.beside(path, companions.REPORT): report.as_json(summary)} | contents
        else:
            warn("Parity was not checked.")
        if settings.sample:
            sample = companions.sample(draft, next(canvases(images.parity, card)))
            contents[companions.beside(path, companions.SAMPLE)] = sample

        # Every file is whole before any takes its name, so a full disk leaves an earlier export as it was.
        for file, content in contents.items():
            drafts.enter_context(outputs.draft(file)).write_bytes(content)
        drafts.close()
        for file in {companions.beside(path, ending) for ending in companions.ENDINGS} - {*contents}:
            outputs.remove(file)  # it describes an earlier export
    return ExportedFile(path, summary, list(contents))


def unproven_content(
    settings: ExportSettings,
    checkpoint: Checkpoint,
    blueprint: Blueprint,
    images: ExportImages,
    converter: Converter | None,
) -> bytes:
    """A file that is only to be timed."""
    with _one_core_spare():
        return _writer(settings, _in_precision(checkpoint, blueprint), blueprint, images, converter)[0](blueprint)


def _in_precision(checkpoint: Checkpoint, blueprint: Blueprint) -> Checkpoint:
    """A float file is made from the float network, and compared with it, even after qat=true."""
    if blueprint.precision == "int8":
        return checkpoint
    return replace(checkpoint, description=replace(checkpoint.description, ranges=None))


def _writer(
    settings: ExportSettings,
    checkpoint: Checkpoint,
    blueprint: Blueprint,
    images: ExportImages,
    converter: Converter | None,
) -> tuple[Writer, dict[str, float]]:
    """Also each layer's share of the int8 error, if the ranges were chosen here."""
    network, shares = checkpoint.network(), {}
    ranges: Ranges | None = checkpoint.description.ranges
    if blueprint.for_coral:
        coral.require_mapped(trace(network, blueprint.card.image_size))
    if blueprint.precision == "int8" and not ranges:
        count = settings.calibration_images or IMAGES
        calibration = calibrate(network, blueprint.card, images.calibration, count, blueprint.weight_levels)
        ranges, shares = calibration.ranges, calibration.shares
    if converter:
        graph = for_export(equalized(trace(network, blueprint.card.image_size), ranges or {}))
        return partial(converter.convert, graph, ranges=ranges), shares
    from detector.exporters.onnx_file import onnx_content

    return partial(onnx_content, network, ranges=ranges), shares


def _write_beside_reference(
    write: Writer, settings: ExportSettings, checkpoint: Checkpoint, blueprint: Blueprint, images: ExportImages
) -> tuple[bytes, Reference | None]:
    """The checkpoint runs on parity's images while TensorFlow's process converts."""
    if not settings.parity.enabled:
        return write(blueprint), None
    if blueprint.format == "onnx":
        return write(blueprint), run_checkpoint(checkpoint, blueprint.card, images, settings.parity)
    with ThreadPoolExecutor(1) as pool:
        content = pool.submit(write, blueprint)
        reference = run_checkpoint(checkpoint, blueprint.card, images, settings.parity)
        return content.result(), reference


def _prove(draft: Path, write: Writer, reference: Reference, settings: ExportSettings, blueprint: Blueprint) -> Parity:
    """A file that reports only sure boxes has too few to compare, so it is proven through a twin that reports all."""
    exported = load_exported(draft, core_count())
    if blueprint.confidence <= EVALUATION_CONFIDENCE:
        return check_parity(reference, exported, blueprint.precision, settings.parity)
    content = draft.read_bytes()
    draft.write_bytes(write(replace(blueprint, confidence=EVALUATION_CONFIDENCE)))
    twin = load_exported(draft, core_count())
    draft.write_bytes(content)
    return check_parity(reference, twin, blueprint.precision, settings.parity, (exported, blueprint.confidence))


def _rejection(outputs: Outputs, path: Path, summary: dict[str, Any], explanation: str) -> ParityError:
    left = f"The earlier {path} is untouched" if path.exists() else f"{path} was not written"
    details = companions.beside(path, companions.REJECTED if path.exists() else companions.REPORT)
    outputs.write_bytes(details, report.as_json(summary))
    return ParityError(f"{explanation}\n{left}. Details: {details}")


@contextmanager
def _one_core_spare() -> Iterator[None]:
    """TensorFlow's process, or a second image, is busy on it, and torch's threads all wait when one is displaced."""
    threads = torch.get_num_threads()
    torch.set_num_threads(max(1, threads - 1))
    try:
        yield
    finally:
        torch.set_num_threads(threads)

"""The files that go beside an export: labels, a program's config, and a sample to check a device with."""

import io
import itertools
import zipfile
from pathlib import Path

import numpy as np

from detector.core.card import ModelCard, PixelRange
from detector.core.errors import InputError
from detector.exporters import deepstream, frigate
from detector.exporters.report import is_report
from detector.exporters.targets import Blueprint
from detector.runtime.exported import open_backend

REPORT, REJECTED, SAMPLE, LABELS, NVINFER, FRIGATE = ENDINGS = (
    "parity.json", "rejected.json", "sample.npz", "labels.txt", "nvinfer.txt", "frigate.yaml",
)  # fmt: skip
WITH_LABELS = (*deepstream.PARSERS, "peoplenet", "detections")


def beside(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")


def planned(path: Path, blueprint: Blueprint, has_report: bool, has_sample: bool) -> list[Path]:
    """Every file that an export may write beside `path`."""
    endings = [*[REPORT, REJECTED] * has_report, *[SAMPLE] * has_sample]
    return [*texts(path, blueprint), *(beside(path, ending) for ending in endings)]


def texts(path: Path, blueprint: Blueprint) -> dict[Path, bytes]:
    """The target's own files."""
    return _texts(path, blueprint.card, blueprint.precision, blueprint.for_frigate)


def _texts(path: Path, card: ModelCard, precision: str, for_frigate: bool) -> dict[Path, bytes]:
    """Labels have no escapes, so a name that would be read as two is refused."""
    if card.target not in WITH_LABELS and not for_frigate:
        return {}
    for_deepstream = card.target in deepstream.PARSERS
    for name in (*card.class_names, path.name):
        if set(name) & set("\r\n;" if for_deepstream else "\r\n"):
            raise InputError(
                f"This target= writes text files in which the name {name!r} would split in two. Rename it."
            )
    labels, note = beside(path, LABELS), f"# {pixel_rule(card.pixel_range)}\n" if card.pixel_range else ""
    files = {labels: "".join(f"{name}\n" for name in card.class_names)}
    if for_deepstream:
        files[beside(path, NVINFER)] = note + deepstream.nvinfer_config(path, labels, card, precision)
    if for_frigate:  # it would take a first name such as "2 wheels" for an index and a name
        files[labels] = "".join(f"{index} {name}\n" for index, name in enumerate(card.class_names))
        files[beside(path, FRIGATE)] = note + frigate.frigate_config(path, labels, card)
    return {file: text.encode(errors="backslashreplace") for file, text in files.items()}


def unedited(path: Path, card: ModelCard) -> list[Path]:
    """The companions of an earlier export whose content shows that detector wrote them."""
    unknowns = itertools.product(deepstream.NETWORK_MODES, {False, card.target in frigate.READERS})
    versions = [each for choices in unknowns for each in _texts(path, card, *choices).items()]
    versions += [(file, deepstream.as_in_version_1(text)) for file, text in versions if file == beside(path, NVINFER)]
    files = [file for file, content in versions if file.is_file() and file.read_bytes() == content]
    reports = (beside(path, ending) for ending in (REPORT, REJECTED))
    files += [file for file in reports if file.is_file() and is_report(file.read_bytes())]
    if zipfile.is_zipfile(archive := beside(path, SAMPLE)):
        with np.load(archive) as arrays:
            files += [archive] * (arrays.files[:2] == ["input", "output_0"])
    return files


def sample(path: Path, canvas: np.ndarray) -> bytes:
    """The input tensor, then each output in the file's order, exactly as they are stored."""
    backend, archive = open_backend(path, threads=1), io.BytesIO()
    outputs = {f"output_{index}": output.stored for index, output in enumerate(backend.run(canvas[None]).values())}
    np.savez_compressed(archive, input=backend.input_format.encode(canvas[None]), **outputs)  # type: ignore[arg-type]
    return archive.getvalue()


def pixel_rule(pixel_range: PixelRange) -> str:
    low, span = pixel_range.low, pixel_range.high - pixel_range.low
    return (
        f"The input is 8-bit. A deeper image's value becomes clip(floor(256 * (value - {low:g}) / {span:g}), 0, 255)."
    )

"""The files that go beside an export: labels, DeepStream's config, and a sample to check a device with."""

import io
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from detector.core.card import ModelCard, PixelRange
from detector.core.errors import InputError
from detector.exporters.report import is_report
from detector.runtime.exported import open_backend
from detector.runtime.options import DEFAULT_CONFIDENCE

REPORT, REJECTED, SAMPLE, LABELS, NVINFER = ENDINGS = (
    "parity.json", "rejected.json", "sample.npz", "labels.txt", "nvinfer.txt",
)  # fmt: skip
WITH_LABELS = ("deepstream", "peoplenet", "detections")
CLUSTER_MODES = {"dbscan": 1, "nms": 2, "hybrid": 3, "none": 4}
NETWORK_MODES = {"fp32": 0, "int8": 1, "fp16": 2}


def beside(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")


def planned(path: Path, card: ModelCard, has_report: bool, has_sample: bool) -> list[Path]:
    """Every file that an export may write beside `path`."""
    endings = [*[REPORT, REJECTED] * has_report, *[SAMPLE] * has_sample]
    return [*texts(path, card, "fp32"), *(beside(path, ending) for ending in endings)]


def texts(path: Path, card: ModelCard, precision: str) -> dict[Path, bytes]:
    """The target's own files. They have no escapes, so a name that would be read as two is refused."""
    if card.target not in WITH_LABELS:
        return {}
    for name in (*card.class_names, path.name):
        if set(name) & set("\r\n;" if card.target == "deepstream" else "\r\n"):
            raise InputError(
                f"target={card.target} writes text files in which the name {name!r} would split in two. Rename it."
            )
    labels = beside(path, LABELS)
    files = {labels: "".join(f"{name}\n" for name in card.class_names)}
    if card.target == "deepstream":
        files[beside(path, NVINFER)] = _nvinfer_config(path, labels, card, precision)
    return {file: text.encode(errors="backslashreplace") for file, text in files.items()}


def unedited(path: Path, card: ModelCard) -> list[Path]:
    """The companions of an earlier export whose content shows that detector wrote them."""
    versions = (each for precision in NETWORK_MODES for each in texts(path, card, precision).items())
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


def _nvinfer_config(path: Path, labels: Path, card: ModelCard, precision: str) -> str:
    letterbox, merging = int(card.resize == "letterbox"), card.merging
    class_attributes = {
        "pre-cluster-threshold": DEFAULT_CONFIDENCE,
        "nms-iou-threshold": merging.iou,
        "topk": merging.max_detections,
    }
    if merging.method in ("dbscan", "hybrid"):
        class_attributes |= {"eps": merging.eps, "dbscan-min-score": merging.min_coverage, "minBoxes": 1}
    sections: dict[str, Mapping[str, object]] = {
        "property": {
            "gie-unique-id": 1,
            "onnx-file": path.name,
            "labelfile-path": labels.name,
            "network-type": 0,
            "network-mode": NETWORK_MODES[precision],
            "batch-size": 1,
            "infer-dims": "3;{};{}".format(*card.image_size),
            "net-scale-factor": 1 / 255,
            "model-color-format": 0,
            "maintain-aspect-ratio": letterbox,
            "symmetric-padding": letterbox,
            "num-detected-classes": len(card.class_names),
            "output-blob-names": "output_cov/Sigmoid:0;output_bbox/BiasAdd:0",
            "cluster-mode": CLUSTER_MODES[merging.method],
        },
        "class-attrs-all": class_attributes,
        **{
            f"class-attrs-{card.class_names.index(name)}": class_attributes | {"pre-cluster-threshold": threshold}
            for name, threshold in card.thresholds.items()
        },
    }
    comment = f"# {pixel_rule(card.pixel_range)}\n" if card.pixel_range else ""
    return comment + "\n".join(
        f"[{title}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items()) for title, keys in sections.items()
    )

"""The files that go beside an export: labels, DeepStream's config, and a sample to check a device with."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from detector.core.card import ModelCard
from detector.core.errors import InputError
from detector.core.files import atomic, write_text
from detector.runtime.exported import open_backend
from detector.runtime.options import DEFAULT_CONFIDENCE

WITH_LABELS = ("deepstream", "peoplenet", "detections")
CLUSTER_MODES = {"dbscan": 1, "nms": 2, "hybrid": 3, "none": 4}
NETWORK_MODES = {"fp32": 0, "int8": 1, "fp16": 2}


def check_names(path: Path, card: ModelCard) -> None:
    """These files have no escapes, so a name that would be read as two is refused before any work."""
    separators = "\r\n;" if card.target == "deepstream" else "\r\n"
    for name in (*card.class_names, path.name) if card.target in WITH_LABELS else ():
        if set(name) & set(separators):
            raise InputError(
                f"target={card.target} writes text files in which the name {name!r} would split in two. Rename it."
            )


def write_companions(path: Path, card: ModelCard, precision: str) -> list[Path]:
    labels = beside(path, "labels.txt")
    texts = {labels: "".join(f"{name}\n" for name in card.class_names)} if card.target in WITH_LABELS else {}
    if card.target == "deepstream":
        texts[beside(path, "nvinfer.txt")] = _nvinfer_config(path, labels, card, precision)
    for file, text in texts.items():
        write_text(file, text)
    return list(texts)


def write_sample(path: Path, canvas: np.ndarray) -> Path:
    """The input tensor, then each output in the file's order, exactly as they are stored."""
    backend, sample = open_backend(path, threads=1), beside(path, "sample.npz")
    outputs = {f"output_{index}": output.stored for index, output in enumerate(backend.run(canvas[None]).values())}
    with atomic(sample) as draft:
        np.savez_compressed(draft, input=backend.input_format.encode(canvas[None]), **outputs)  # type: ignore[arg-type]
    return sample


def beside(path: Path, ending: str) -> Path:
    return path.with_name(f"{path.name}.{ending}")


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
    return "\n".join(
        f"[{title}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items()) for title, keys in sections.items()
    )

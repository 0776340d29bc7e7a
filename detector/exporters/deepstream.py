"""The config of DeepStream's nvinfer element."""

from collections.abc import Mapping
from pathlib import Path

from detector.core.card import ModelCard
from detector.runtime.options import DEFAULT_CONFIDENCE

CLUSTER_MODES = {"dbscan": 1, "nms": 2, "hybrid": 3, "none": 4}
NETWORK_MODES = {"fp32": 0, "int8": 1, "fp16": 2}
PARSERS = {
    "deepstream": {"output-blob-names": "output_cov/Sigmoid:0;output_bbox/BiasAdd:0"},
    "deepstream_yolo": {
        "parse-bbox-func-name": "NvDsInferParseYolo",
        "custom-lib-path": "nvdsinfer_custom_impl_Yolo/libnvdsinfer_custom_impl_Yolo.so",
    },
}


def nvinfer_config(path: Path, labels: Path, card: ModelCard, precision: str) -> str:
    letterbox, merging = int(card.resize == "letterbox"), card.merging
    clusters = merging.method in ("dbscan", "hybrid")
    class_attributes = {
        "pre-cluster-threshold": DEFAULT_CONFIDENCE,
        "nms-iou-threshold": merging.iou,
        "topk": merging.max_detections,
    }
    if clusters:
        class_attributes |= {"eps": merging.eps, "dbscan-min-score": merging.min_coverage, "minBoxes": 1}
    sections: dict[str, Mapping[str, object]] = {
        "property": {
            "gie-unique-id": 1,
            "onnx-file": path.name,
            "model-engine-file": f"{path.name}_b1_gpu0_{precision}.engine",  # the name under which nvinfer saves it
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
            **PARSERS[card.target],
            "cluster-mode": CLUSTER_MODES[merging.method],
        },
        "class-attrs-all": class_attributes,
        **{
            f"class-attrs-{card.class_names.index(name)}": class_attributes | {"pre-cluster-threshold": threshold}
            for name, threshold in card.thresholds.items()
        },
    }
    notes = {
        "The first start builds the engine. Delete it whenever the ONNX file changes.": True,
        "The parser is that of github.com/marcoslucianops/DeepStream-Yolo.": card.target == "deepstream_yolo",
        "DeepStream pads with black, and the model was trained with grey. Frames of its shape need none.": letterbox,
        "DeepStream's DBSCAN drops large boxes that few cells found. cluster-mode=2 keeps them.": clusters,
    }
    return "".join(f"# {note}\n" for note, applies in notes.items() if applies) + "\n".join(
        f"[{title}]\n" + "".join(f"{key}={value}\n" for key, value in keys.items()) for title, keys in sections.items()
    )


def as_in_version_1(config: bytes) -> bytes:
    """The same config as it was written beside files of that format version, which had no notes and no engine."""
    return b"".join(line for line in config.splitlines(keepends=True) if not line.startswith((b"#", b"model-engine")))

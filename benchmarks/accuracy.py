"""Accuracy, and what int8 keeps of it: python benchmarks/accuracy.py DATA

It shares its work folder with compare.py, and so reuses that benchmark's runs.
"""

import json
from pathlib import Path

from compare import FINE_TUNING, default_training, our_training
from harness import DETECTOR, Bench, Measured, header, parse_arguments, row

GRIDBOX_EPOCHS = {"bccd": 8, "aquarium": 9}


def evaluate(bench: Bench, name: str, model: Path, dataset: str, *keys: object) -> float:
    out = bench.work / name
    bench.measure(name, *DETECTOR, "evaluate", f"model={model}", f"data={bench.data / dataset}", f"out={out}", *keys)
    return json.loads((out / "metrics.json").read_text())["map"]


def gridbox_run(bench: Bench, dataset: str) -> tuple[Measured, float, Path]:
    keys = "head=gridbox", "backbone=resnet18", f"epochs={GRIDBOX_EPOCHS[dataset]}"
    return bench.train(f"{dataset}-resnet18", dataset, *keys)


def int8(bench: Bench) -> None:
    def report(title: str, name: str, model: Path, *keys: object) -> None:
        parity = bench.export(f"{name}.tflite", model, *keys)[1]
        before, after, file = parity["checkpoint"]["map"], parity["exported"]["map"], parity["file"]
        sizes = f"{file['bytes'] / 1e6:.1f}", f"{file['latency_ms']:.1f}"
        row(title, f"{before:.3f}", f"{after:.3f}", f"{after / before:.1%}", *sizes)

    header("Data and model", "Float mAP", "int8 mAP", "Kept", "MB", "ms")
    coco = f"data={bench.data / 'coco-val'}", f"calibration={bench.data / 'coco-calibration'}", "image_size=320"
    for name in ("yolo11n", "yolox-nano", "yolov5n"):
        report(f"coco-val, `{name}`", f"coco-{name}", Path(name), *coco)
    for dataset, (epochs, *_) in FINE_TUNING.items():
        report(f"{dataset}, from `yolo11n`", dataset, our_training(bench, dataset, epochs)[2])
        report(f"{dataset}, the default", f"{dataset}-default", default_training(bench, dataset)[2])


def gridbox(bench: Bench) -> None:
    header("Gridbox on resnet18", "mAP50-95", "Seconds")
    for name, epochs in GRIDBOX_EPOCHS.items():
        measured, score, _ = gridbox_run(bench, name)
        row(f"{name}, {epochs} epochs", f"{score:.3f}", f"{measured.seconds:.0f}")


def tta(bench: Bench) -> None:
    header("yolov5n.pt on coco-val at 640", "Plain", "TTA")
    file = bench.export("yolov5n.onnx", bench.yolov5n, f"data={bench.data / 'coco-calibration'}")[2]
    for title, model in (("checkpoint", bench.yolov5n), ("onnx", file)):
        scores = [evaluate(bench, f"coco-{title}-{on}", model, "coco-val", f"tta={on}") for on in ("false", "true")]
        row(title, *(f"{score:.4f}" for score in scores))


def tiles(bench: Bench) -> None:
    header("football, 30 epochs from yolov5n.pt", "mAP50-95", "Seconds")
    for tile in ("false", "true"):
        measured, score, _ = bench.train(
            f"football-{tile}", "football", f"weights={bench.yolov5n}", "epochs=30", f"tile={tile}"
        )
        row(f"tile={tile}", f"{score:.3f}", f"{measured.seconds:.0f}")


if __name__ == "__main__":
    PARTS = {"int8": int8, "gridbox": gridbox, "tta": tta, "tiles": tiles}
    bench, chosen = parse_arguments(__doc__, list(PARTS))
    for part in chosen:
        PARTS[part](bench)

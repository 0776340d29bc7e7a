"""Models before and after `detector compress`: python benchmarks/compression.py DATA

It shares its work folder with compare.py, and so reuses that benchmark's runs. Run it on an idle machine.
"""

import csv
import itertools
import sys
from pathlib import Path

from compare import FINE_TUNING, OURS, in_turns, our_training, peer, peer_export, peer_map, val_images
from harness import DETECTOR, Bench, Measured, header, parse_arguments, row

Figures = dict[str, float]


def compress(bench: Bench, name: str, model: Path, budget: str) -> tuple[Measured, Figures, Figures, list[Figures]]:
    """The process, and the rows of the source, of the result, and of the source at smaller sizes."""
    measured = bench.measure(name, *DETECTOR, "compress", f"model={model}", budget, f"out={bench.work / name}")
    with (bench.work / name / "compression.csv").open(encoding="utf-8-sig") as file:
        rows = {each.pop("name"): {key: float(value) for key, value in each.items()} for each in csv.DictReader(file)}
    resized = [each for title, each in rows.items() if title.startswith("source at")]
    source, *_, result = (each for each in rows.values() if each not in resized)
    return measured, source, result, resized


def report(bench: Bench, title: str, name: str, training: tuple[Measured, float, Path], budget: str) -> None:
    measured, source, result, resized = compress(bench, name, training[2], budget)
    row(
        title,
        f"{source['ms']:.2f} to {result['ms']:.2f} ({source['ms'] / result['ms']:.2f}×)",
        f"{source['mb']:.2f} to {result['mb']:.2f} ({source['mb'] / result['mb']:.1f}×)",
        f"{source['map']:.3f} to {result['map']:.3f} ({result['map'] / source['map']:.1%})",
        ", ".join(f"{each['map']:.3f} at {source['ms'] / each['ms']:.1f}×" for each in resized),
        f"{measured.seconds:.0f} ({measured.seconds / training[0].seconds:.1f}×)",
    )


def table_header(budget: str) -> None:
    header(f"`{budget}`", "ms", "MB", "int8 mAP", "With a smaller `image_size`", "Seconds (of training's)")


def yolov5n(bench: Bench) -> None:
    table_header("speedup=2")
    for dataset in FINE_TUNING:
        training = bench.train(f"{dataset}-yolov5n", dataset, "weights=yolov5n")
        report(bench, f"{dataset}, from `yolov5n`", f"{dataset}-yolov5n-2x", training, "speedup=2")


def yolo11n(bench: Bench) -> None:
    table_header("speedup=2")
    for dataset, (epochs, *_) in FINE_TUNING.items():
        training = our_training(bench, dataset, epochs)
        report(bench, f"{dataset}, from `yolo11n`", f"{dataset}-yolo11n-2x", training, "speedup=2")


def size(bench: Bench) -> None:
    table_header("max_mb=1")
    training = bench.train("bccd-resnet18", "bccd", "head=gridbox", "backbone=resnet18")
    report(bench, "bccd, ResNet-18 gridbox", "bccd-resnet18-1mb", training, "max_mb=1")
    folder = bench.work / "bccd-resnet18-1mb"
    bench.measure("vela", sys.executable, "-m", "ethosu.vela", folder / "best-int8.tflite", "--output-dir", "vela")
    print(*(line for line in (bench.work / "vela.log").read_text().splitlines() if " operators = " in line), sep="\n")
    bench.export("bccd-resnet18-1mb.onnx", folder / "best.ckpt", "target=deepstream")


def latency(bench: Bench) -> None:
    header("JPEG file to boxes", "detector: ms", "mAP", "The peer's int8 YOLO11n: ms", "mAP", "Ratio")
    for dataset, speedup in itertools.product(("bccd", "cards"), (2, 3)):
        name, images = f"{dataset}-yolov5n-{speedup}x", val_images(bench, dataset)
        source = bench.train(f"{dataset}-yolov5n", dataset, "weights=yolov5n")[2]
        result = compress(bench, name, source, f"speedup={speedup}")[2]
        our_file = bench.work / name / "best-int8.tflite"
        their_file = peer_export(bench, dataset, "tflite").printed("model")
        ours, theirs = (each.printed("median_ms") for each in _time_both(bench, name, our_file, their_file, images))
        their_map = peer_map(bench, dataset, their_file)
        cells = f"{ours:.2f}", f"{result['map']:.3f}", f"{theirs:.2f}", f"{their_map:.3f}", f"{theirs / ours:.1f}×"
        row(f"{dataset}, `speedup={speedup}`", *cells)


def _time_both(bench: Bench, name: str, our_file: Path, their_file: str, images: Path) -> list[Measured]:
    return in_turns(
        lambda turn: bench.measure(f"{name}-latency-{turn}", *OURS, "latency", our_file, images, 320),
        lambda turn: peer(bench, f"{name}-latency-{turn}", "predict", their_file, images),
        key=lambda each: each.printed("median_ms"),
    )


if __name__ == "__main__":
    PARTS = {"yolov5n": yolov5n, "yolo11n": yolo11n, "size": size, "latency": latency}
    bench, chosen = parse_arguments(__doc__, list(PARTS))
    for part in chosen:
        PARTS[part](bench)

"""Time detector beside Ultralytics, on an idle machine: python benchmarks/compare.py DATA

The peer is installed into a virtual environment of its own. All of it takes about an hour and a half on two cores.
"""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

import cv2
from harness import DETECTOR, Bench, Measured, header, parse_arguments, row

PEER_REQUIREMENTS = ("ultralytics[export-base,export-litert]==8.4.190", "lap")  # its tracker needs lap
TURNS = 3
HERE = Path(__file__).resolve().parent
OURS = (sys.executable, HERE / "ours.py")
# Epochs from yolo11n. The first run should take a quarter of the peer's time, and is the one that is exported.
FINE_TUNING = {"bccd": (8,), "aquarium": (12, 30), "cards": (8, 10)}
EXPORTED = ("bccd", "aquarium")


def peer(bench: Bench, name: str, *arguments: object) -> Measured:
    python = bench.work / "peer-venv" / "bin" / "python"
    if not python.exists():
        bench.measure("peer-venv", sys.executable, "-m", "venv", python.parents[1])
        bench.measure("peer-install", python, "-m", "pip", "install", *PEER_REQUIREMENTS)
    return bench.measure(f"peer-{name}", python, HERE / "peer.py", *arguments)


def peer_data(bench: Bench, dataset: str) -> Path:
    converted = bench.measure(
        f"{dataset}-as-yolo", *OURS, "as-yolo", bench.data / dataset, bench.work / f"{dataset}-yolo"
    )
    return Path(converted.printed("data"))


def val_images(bench: Bench, dataset: str) -> Path:
    return peer_data(bench, dataset).parent / "images" / "val"


def peer_training(bench: Bench, dataset: str) -> Measured:
    return peer(
        bench,
        dataset,
        "train",
        peer_data(bench, dataset),
        bench.work / f"peer-{dataset}",
        "--weights",
        bench.yolo11n,
    )


def peer_export(bench: Bench, dataset: str, kind: str) -> Measured:
    arguments = peer_training(bench, dataset).printed("model"), peer_data(bench, dataset)
    return peer(bench, f"{dataset}-{kind}", "export", *arguments, "--format", kind.replace("tflite", "litert"))


def peer_map(bench: Bench, dataset: str, export: str | None = None) -> float:
    """Of the boxes that its `predict` gives, by the same mAP as ours."""
    model = export or peer_training(bench, dataset).printed("model")
    name = f"{dataset}-export" if export else dataset
    saved = bench.work / f"peer-{name}-boxes.out"
    keys = "--confidence", 0.001, "--save", saved
    peer(bench, f"{name}-boxes", "predict", model, val_images(bench, dataset), *keys)
    return bench.measure(f"peer-{name}-map", *OURS, "score", saved, bench.data / dataset).printed("map")


def our_training(bench: Bench, dataset: str, epochs: int) -> tuple[Measured, float, Path]:
    return bench.train(f"{dataset}-{epochs}", dataset, "weights=yolo11n", f"epochs={epochs}")


def default_training(bench: Bench, dataset: str) -> tuple[Measured, float, Path]:
    return bench.train(f"{dataset}-default", dataset)


def exports(bench: Bench, dataset: str, kind: str) -> tuple[Measured, Measured, Path, str]:
    """Both sides' processes and files, for `tflite` or `onnx`."""
    ours, _, file = bench.export(f"{dataset}.{kind}", our_training(bench, dataset, FINE_TUNING[dataset][0])[2])
    theirs = peer_export(bench, dataset, kind)
    return ours, theirs, file, theirs.printed("model")


def in_turns(*sides: Callable[[int], Measured], key: Callable[[Measured], float]) -> list[Measured]:
    """Each side's median run. Taking turns, they meet the same changes in a shared machine's speed."""
    turns = [[side(turn) for side in sides] for turn in range(TURNS)]
    return [sorted(runs, key=key)[TURNS // 2] for runs in zip(*turns, strict=True)]


def compare(title: str, ours: float, theirs: float, unit: str) -> None:
    row(title, f"{ours:.3g} {unit}", f"{theirs:.3g} {unit}", f"{theirs / ours:.1f}×")


def training(bench: Bench) -> None:
    header("Dataset", "Run", "mAP50-95", "Seconds", "Sooner", "Peak MiB")
    for dataset, lengths in FINE_TUNING.items():
        theirs, their_map = peer_training(bench, dataset), peer_map(bench, dataset)
        runs = {"Peer, 30 epochs": (theirs, their_map)}
        runs |= {f"`weights=yolo11n epochs={each}`": our_training(bench, dataset, each)[:2] for each in lengths}
        runs["No key but `data=`"] = default_training(bench, dataset)[:2]
        for head in ("yolo", "gridbox") if dataset == "aquarium" else ():
            runs[f"`head={head}`"] = bench.train(f"{dataset}-{head}", dataset, f"head={head}")[:2]
        for title, (run, score) in runs.items():
            row(
                dataset,
                title,
                f"{score:.3f}",
                f"{run.seconds:.0f}",
                f"{theirs.seconds / run.seconds:.1f}×",
                f"{run.peak_mib:.0f}",
            )


def commands(bench: Bench) -> None:
    header("Whole process", "detector", "Peer", "Ratio")
    for dataset in EXPORTED:
        for kind in ("onnx", "tflite"):
            ours, theirs, our_file, their_file = exports(bench, dataset, kind)
            compare(f"export {kind}, {dataset}", ours.seconds, theirs.seconds, "s")
        ours = bench.measure(
            f"{dataset}-evaluate", *DETECTOR, "evaluate", f"model={our_file}", f"data={bench.data / dataset}"
        )
        theirs = peer(bench, f"{dataset}-val", "val", their_file, peer_data(bench, dataset))
        compare(f"evaluate int8, {dataset}", ours.seconds, theirs.seconds, "s")

    *_, our_file, their_file = exports(bench, "bccd", "tflite")
    image = min(val_images(bench, "bccd").glob("*.jpg"))
    ours, theirs = in_turns(
        lambda turn: bench.measure(f"start-{turn}", *DETECTOR, "predict", f"model={our_file}", f"source={image}"),
        lambda turn: peer(bench, f"start-{turn}", "predict", their_file, image),
        key=lambda each: each.seconds,
    )
    compare("predict one image, int8", ours.seconds, theirs.seconds, "s")
    compare("its peak memory", ours.peak_mib, theirs.peak_mib, "MiB")
    row("--help", f"{bench.measure('help', *DETECTOR, 'train', '--help').seconds:.2f} s", "", "")


def latency(bench: Bench) -> None:
    header("JPEG file to boxes, median", "detector", "Peer", "Ratio")

    def time_both(title: str, our_file: object, their_file: object, images: Path, size: int = 320) -> None:
        name = "latency-" + title.replace(", ", "-").replace(" ", "-")
        ours, theirs = in_turns(
            lambda turn: bench.measure(f"{name}-{turn}", *OURS, "latency", our_file, images, size),
            lambda turn: peer(bench, f"{name}-{turn}", "--size", size, "predict", their_file, images),
            key=lambda each: each.printed("median_ms"),
        )
        compare(title, ours.printed("median_ms"), theirs.printed("median_ms"), "ms")

    for title, dataset, images in (
        ("bccd", "bccd", val_images(bench, "bccd")),
        ("aquarium", "aquarium", val_images(bench, "aquarium")),
        ("4K", "aquarium", frames_in_4k(bench)),
    ):
        for kind in ("tflite", "onnx"):
            time_both(f"{title}, {kind}", *exports(bench, dataset, kind)[2:], images)
        checkpoints = (
            our_training(bench, dataset, FINE_TUNING[dataset][0])[2],
            peer_training(bench, dataset).printed("model"),
        )
        time_both(f"{title}, checkpoint", *checkpoints, images)

    images, coco = bench.data / "coco-calibration", shutil.copy(bench.yolo11n, bench.work)  # it exports beside it
    time_both("640 px, 80 classes, checkpoint", coco, coco, images, 640)
    ours = bench.export("coco.onnx", bench.yolo11n, f"data={images}")[2]
    theirs = peer(bench, "coco-onnx", "--size", 640, "export", coco, "", "--format", "onnx").printed("model")
    time_both("640 px, 80 classes, onnx", ours, theirs, images, 640)


def frames_in_4k(bench: Bench) -> Path:
    folder = bench.work / "4k"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for image in sorted(val_images(bench, "aquarium").glob("*.jpg"))[:15]:
        cv2.imwrite(str(folder / image.name), cv2.resize(cv2.imread(str(image)), (3840, 2160)))
    return folder


if __name__ == "__main__":
    PARTS = {"training": training, "commands": commands, "latency": latency}
    bench, chosen = parse_arguments(__doc__, list(PARTS))
    for part in chosen:
        PARTS[part](bench)

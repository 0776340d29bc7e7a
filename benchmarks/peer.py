"""Run Ultralytics, the peer, on one piece of work, and print one JSON line.

It runs in the peer's own virtual environment. The peer gets every core, and starts from its own COCO weights.
"""

import argparse
import json
import os
import statistics
import time
from pathlib import Path

STARTED = time.perf_counter()
WARM_UP = 10  # frames
CORES = len(os.sched_getaffinity(0))
os.environ.update(OMP_NUM_THREADS=str(CORES), YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", ORT_DISABLE_TELEMETRY="1")

import torch  # noqa: E402

# Left alone, the peer keeps one core idle, which on two cores halves its speed.
torch.set_num_threads(CORES)
torch.set_num_threads = lambda _: None

import ultralytics.utils  # noqa: E402

ultralytics.utils.NUM_THREADS = CORES
from ultralytics import YOLO  # noqa: E402


def train(args: argparse.Namespace) -> dict[str, object]:
    out = args.out.resolve()
    YOLO(args.weights).train(
        data=args.data, epochs=args.epochs, imgsz=args.size, batch=16, cache="ram", device=args.device,
        plots=False, project=out.parent, name=out.name, exist_ok=True,
    )  # fmt: skip
    return {"model": str(out / "weights/best.pt")}


def export(args: argparse.Namespace) -> dict[str, object]:
    int8 = {"quantize": 8, "data": args.data} if args.format == "litert" else {}
    return {"model": str(YOLO(args.model).export(format=args.format, imgsz=args.size, **int8))}


def val(args: argparse.Namespace) -> dict[str, object]:
    metrics = YOLO(args.model, task="detect").val(data=args.data, imgsz=args.size, plots=False)
    return {"own_map": round(metrics.box.map, 4)}


def predict(args: argparse.Namespace) -> dict[str, object]:
    model = YOLO(args.model, task="detect")
    found, times = {}, []
    for image in sorted(args.images.glob("*.jpg")) if args.images.is_dir() else [args.images]:
        start = time.perf_counter()
        (result,) = model.predict(image, imgsz=args.size, conf=args.confidence, verbose=False)
        times.append(time.perf_counter() - start)
        found[image.name] = [[*r[:5], result.names[int(r[5])]] for r in result.boxes.data.tolist()]
    if args.save:
        args.save.write_text(json.dumps(found))
    return {"median_ms": round(1000 * statistics.median(times), 2)}


def track(args: argparse.Namespace) -> dict[str, object]:
    keys = {"save": True, "project": args.save.resolve()} if args.save else {}
    frames = YOLO(args.model, task="detect").track(args.video, imgsz=args.size, stream=True, verbose=False, **keys)
    marks = [(time.perf_counter(), time.process_time()) for _ in frames][WARM_UP:]
    seconds, cpu_seconds = ((last - first) / (len(marks) - 1) for first, last in zip(marks[0], marks[-1], strict=True))
    return {"fps": 1 / seconds, "cpu_ms": 1000 * cpu_seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=320)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("train")
    command.set_defaults(run=train)
    command.add_argument("data")
    command.add_argument("out", type=Path)
    command.add_argument("--weights", type=Path)
    command.add_argument("--epochs", type=int, default=30)
    command.add_argument("--device", default="cpu")
    command = commands.add_parser("export")
    command.set_defaults(run=export)
    command.add_argument("model")
    command.add_argument("data")
    command.add_argument("--format", choices=["litert", "onnx"], default="litert")
    command = commands.add_parser("val")
    command.set_defaults(run=val)
    command.add_argument("model")
    command.add_argument("data")
    command = commands.add_parser("predict")
    command.set_defaults(run=predict)
    command.add_argument("model")
    command.add_argument("images", type=Path)
    command.add_argument("--confidence", type=float, default=0.25)
    command.add_argument("--save", type=Path)
    command = commands.add_parser("track")
    command.set_defaults(run=track)
    command.add_argument("model")
    command.add_argument("video")
    command.add_argument("--save", type=Path)
    args = parser.parse_args()
    print(json.dumps({**args.run(args), "wall_s": round(time.perf_counter() - STARTED, 1)}))


if __name__ == "__main__":
    main()

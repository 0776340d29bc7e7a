"""The loader's speed, and whether memory grows with the job: python benchmarks/scaling.py DATA"""

import cv2
import numpy as np
from compare import FINE_TUNING, OURS, our_training, peer_data
from harness import DETECTOR, Bench, header, parse_arguments, row

COPIES = 50


def loader(bench: Bench) -> None:
    header("Augmented images/s on one core", "yolo", "gridbox")
    rates = bench.measure("loader", *OURS, "loader", bench.data / "aquarium")
    row("aquarium at 320 px", *(f"{rates.printed(head):.0f}" for head in ("yolo", "gridbox")))


def training(bench: Bench) -> None:
    """Aquarium's training images, linked fifty times over, so that the cache's 1 GiB overflows."""
    source, large = peer_data(bench, "aquarium").parent, bench.work / "aquarium-large"
    if not large.exists():
        for kind in ("images", "labels"):
            (large / kind / "train").mkdir(parents=True)
            (large / kind / "val").symlink_to(source / kind / "val")
            for copy in range(COPIES):
                for file in (source / kind / "train").iterdir():
                    (large / kind / "train" / f"{copy}-{file.name}").hardlink_to(file)
    header("Training", "Peak MiB")
    keys = f"weights={bench.yolov5n}", "epochs=1", "trainer.limit_train_batches=30", "augment.calm=1"
    for title, data in (("aquarium", source), (f"{COPIES} times as large", large)):
        row(
            title,
            f"{bench.measure(f'memory-{data.name}', *DETECTOR, 'train', f'data={data}', *keys).peak_mib:.0f}",
        )


def calibration(bench: Bench) -> None:
    header("Calibration images", "Peak MiB of int8 ONNX export")
    model = our_training(bench, "aquarium", FINE_TUNING["aquarium"][0])[2]
    for count in (32, 320):
        measured = bench.export(f"calibrated-{count}.onnx", model, "precision=int8", f"calibration_images={count}")[0]
        row(count, f"{measured.peak_mib:.0f}")


def video(bench: Bench) -> None:
    header("Video frames", "Peak MiB", "Frames/s")
    model = bench.export("bccd.tflite", our_training(bench, "bccd", FINE_TUNING["bccd"][0])[2])[2]
    still = cv2.resize(cv2.imread(str(min((bench.data / "bccd").rglob("*.jpg")))), (320, 240))
    for count in (1000, 10_000):
        file = bench.work / f"video-{count}.mp4"
        writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 30, (320, 240))
        for index in range(count):
            writer.write(np.roll(still, index, axis=1))
        writer.release()
        measured = bench.measure(file.stem, *DETECTOR, "predict", f"model={model}", f"source={file}")
        row(count, f"{measured.peak_mib:.0f}", f"{count / measured.seconds:.0f}")


if __name__ == "__main__":
    PARTS = {"loader": loader, "training": training, "calibration": calibration, "video": video}
    bench, chosen = parse_arguments(__doc__, list(PARTS))
    for part in chosen:
        PARTS[part](bench)

"""detector's side of the measurements made inside a process. Each prints one JSON line.

python ours.py latency MODEL IMAGES SIZE
python ours.py track MODEL VIDEO [OUT]
python ours.py score DETECTIONS.json DATA
python ours.py as-yolo DATA OUT
python ours.py loader DATA
"""

import itertools
import json
import statistics
import sys
import time
from pathlib import Path

import cv2
import numpy as np

import detector
from detector.core.boxes import sizes
from detector.core.detections import Detections
from detector.datasets.reading import read_dataset
from detector.evaluation.metrics import measure


def latency(model: str, images: str, size: str) -> dict[str, float]:
    loaded, times = detector.load(model, image_size=int(size)), []
    for image in sorted(Path(images).glob("*.jpg")):
        started = time.perf_counter()
        loaded.predict(image)
        times.append(time.perf_counter() - started)
    return {"median_ms": 1000 * statistics.median(times)}


def track(model: str, video: str, out: str | None = None) -> dict[str, float]:
    """With `out`, the whole of `predict`, its start included. Without, a loop in Python, after its first frames."""
    if out:
        predict = detector.predict
        started = time.perf_counter(), time.process_time()
        count = predict(model=model, source=video, track=True, out=out).images
    else:
        frames = detector.load(model).predict_stream(video, track=True)
        list(itertools.islice(frames, 10))
        started = time.perf_counter(), time.process_time()
        count = sum(1 for _ in frames)
    seconds, cpu_seconds = time.perf_counter() - started[0], time.process_time() - started[1]
    return {"fps": count / seconds, "cpu_ms": 1000 * cpu_seconds / count}


def score(detections: str, data: str) -> dict[str, float]:
    """The peer's detections, by the same mAP as ours."""
    dataset, saved = read_dataset(Path(data)), json.loads(Path(detections).read_text())
    found = []
    for sample in dataset.splits["val"]:
        rows = np.reshape([[*row[:5], dataset.class_names.index(row[5])] for row in saved[sample.path.name]], (-1, 6))
        found.append(Detections(rows[:, :4], rows[:, 4], rows[:, 5].astype(int)))
    return {"map": measure(dataset.splits["val"], found, dataset.class_names).map}


def as_yolo(data: str, out: str) -> dict[str, str]:
    """A dataset in the one layout that the peer reads."""
    dataset, root = read_dataset(Path(data)), Path(out)
    for split in ("train", "val"):
        for kind in ("images", "labels"):
            (root / kind / split).mkdir(parents=True, exist_ok=True)
        for sample in dataset.splits[split]:
            boxes = sample.boxes / np.array([sample.width, sample.height] * 2)
            rows = np.column_stack([sample.class_ids, (boxes[:, :2] + boxes[:, 2:]) / 2, sizes(boxes)])
            np.savetxt(root / "labels" / split / f"{sample.path.stem}.txt", rows[~sample.ignored], "%g")
            (root / "images" / split / sample.path.name).write_bytes(sample.path.read_bytes())
    index = {"path": out, "train": "images/train", "val": "images/val", "names": dataset.class_names}
    (root / "data.yaml").write_text(json.dumps(index))
    return {"data": str(root / "data.yaml")}


def loader(data: str) -> dict[str, float]:
    """Augmented images a second on one core, at 320 px, with mosaics."""
    import torch

    from detector.training.data.batches import Place

    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    rates = {}
    for head in ("yolo", "gridbox"):
        batches = detector.lightning(data=data, head=head, backbone="csp_n")[1].batches
        started = time.perf_counter()
        count = sum(len(batches[Place(0, batch)].pixels) for batch in range(len(batches)))
        rates[head] = count / (time.perf_counter() - started)
    return rates


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])))

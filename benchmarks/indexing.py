"""How long `read_dataset` takes, and how much memory, on large synthetic COCO, YOLO and CSV datasets.

    python benchmarks/indexing.py               # 10,000 and 100,000 images
    python benchmarks/indexing.py 10000 --formats YOLO CSV

Each image has 7 boxes and a small JPEG file of its own. The files are in the page cache, having just
been written. Each measurement is of a fresh process, imports included.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

BOXES_PER_IMAGE = 7
CLASS_NAMES = [f"class {index}" for index in range(80)]
HEIGHT, WIDTH = 96, 128

# VmHWM, because ru_maxrss would start from this process's own peak.
INDEX_ONCE = """
import sys, time
from pathlib import Path
from detector.datasets.reading import read_dataset
dataset = read_dataset(Path(sys.argv[1]))
boxes = sum(len(sample.boxes) for samples in dataset.splits.values() for sample in samples)
peak_kilobytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
print(boxes, time.process_time(), peak_kilobytes)
"""


def write_images(folder: Path, count: int) -> list[Path]:
    folder.mkdir(parents=True)
    jpeg = cv2.imencode(".jpg", np.zeros((HEIGHT, WIDTH, 3), np.uint8))[1].tobytes()
    paths = [folder / f"{index:012d}.jpg" for index in range(count)]
    for path in paths:
        path.write_bytes(jpeg)
    return paths


def write_coco(root: Path, count: int, generator: random.Random) -> None:
    paths = write_images(root / "train2017", count)
    images = [{"id": id_, "file_name": path.name, "height": HEIGHT, "width": WIDTH} for id_, path in enumerate(paths)]
    annotations = []
    for id_ in range(count * BOXES_PER_IMAGE):
        x, y, width, height = (round(generator.uniform(1, HEIGHT / 2), 2) for _ in range(4))
        annotations.append(
            {
                "id": id_,
                "image_id": id_ % count,
                "category_id": generator.randrange(len(CLASS_NAMES)),
                "bbox": [x, y, width, height],
                "area": round(width * height, 2),
                "iscrowd": 0,
                "segmentation": [[x, y, round(x + width, 2), y, x, round(y + height, 2)]],
            }
        )
    categories = [{"id": id_, "name": name} for id_, name in enumerate(CLASS_NAMES)]
    (root / "annotations").mkdir()
    content = {"images": images, "annotations": annotations, "categories": categories}
    (root / "annotations/instances_train2017.json").write_text(json.dumps(content))


def write_yolo(root: Path, count: int, generator: random.Random) -> None:
    labels = root / "labels/train"
    labels.mkdir(parents=True)
    for path in write_images(root / "images/train", count):
        rows = [
            [
                generator.randrange(len(CLASS_NAMES)),
                *(round(generator.uniform(0.25, 0.5), 6) for _ in range(4)),
            ]
            for _ in range(BOXES_PER_IMAGE)
        ]
        (labels / f"{path.stem}.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    (root / "data.yaml").write_text(f"train: images/train\nnames: {CLASS_NAMES}\n")


def write_csv(root: Path, count: int, generator: random.Random) -> None:
    rows = ["filename,width,height,class,xmin,ymin,xmax,ymax"]
    for path in write_images(root / "train", count):
        for _ in range(BOXES_PER_IMAGE):
            x, y, width, height = (round(generator.uniform(1, HEIGHT / 2), 2) for _ in range(4))
            corners = f"{x},{y},{x + width:.2f},{y + height:.2f}"
            rows.append(f"{path.name},{WIDTH},{HEIGHT},{generator.choice(CLASS_NAMES)},{corners}")
    (root / "train/_annotations.csv").write_text("\n".join(rows))


WRITERS = {"COCO": write_coco, "YOLO": write_yolo, "CSV": write_csv}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--formats", nargs="+", choices=WRITERS, default=list(WRITERS))
    arguments = parser.parse_args()
    print("| Format | Images | Boxes | Wall, s | CPU, s | Peak, MB |\n|---|---|---|---|---|---|")
    for name in arguments.formats:
        for count in arguments.images:
            with tempfile.TemporaryDirectory() as folder:
                WRITERS[name](Path(folder), count, random.Random(0))
                start = time.perf_counter()
                output = subprocess.check_output([sys.executable, "-c", INDEX_ONCE, folder])
                wall = time.perf_counter() - start
            boxes, cpu, kilobytes = map(float, output.split())
            figures = f"{count:,} | {boxes:,.0f} | {wall:.1f} | {cpu:.1f} | {kilobytes * 1024 / 1e6:.0f}"
            print(f"| {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()

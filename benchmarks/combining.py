"""One model for two datasets, against a model for each: python benchmarks/combining.py DATA

It shares its work folder with compare.py, and so reuses that benchmark's runs.
"""

from collections import Counter
from pathlib import Path

from compare import default_training
from harness import DETECTOR, Bench, header, parse_arguments, row

import detector
from detector.datasets.reading import read_dataset

DATASETS = ("bccd", "cards")


def combined_model(bench: Bench) -> Path:
    data = f"data=[{','.join(str(bench.data / name) for name in DATASETS)}]"
    bench.measure("combined", *DETECTOR, "train", data, f"out={bench.work / 'combined'}")
    return bench.work / "combined" / "best.ckpt"


def accuracy(bench: Bench) -> None:
    data = [bench.data / name for name in DATASETS]
    by_part = detector.evaluate(model=combined_model(bench), data=data, out=bench.work / "combined-scores").by_part
    alone = {name: default_training(bench, name)[1] for name in DATASETS}
    header("mAP50-95", "Its own model", "The combined model")
    for name in DATASETS:
        row(name, f"{alone[name]:.3f}", f"{by_part[name]['map']:.3f}")


def invented(bench: Bench) -> None:
    """Neither dataset shows the other's objects, so any box of those is false. mAP does not count them."""
    model = detector.load(combined_model(bench))
    header("At the default threshold", "Validation images", "Boxes of its classes", "Boxes of the other's")
    for name in DATASETS:
        dataset = read_dataset(bench.data / name)
        samples = dataset.splits["val"]
        is_own = Counter(each in dataset.class_names for sample in samples for each in model.predict(sample.path).names)
        row(name, len(samples), is_own[True], is_own[False])


if __name__ == "__main__":
    PARTS = {"accuracy": accuracy, "invented": invented}
    bench, chosen = parse_arguments(__doc__, list(PARTS))
    for part in chosen:
        PARTS[part](bench)

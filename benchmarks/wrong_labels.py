"""How well `check model=` finds labels that were spoilt on purpose.

5% of a training split's labels are removed or given another class, and a default model is trained on that copy,
mistakes included. The top tenth of the ranking is as many rows as a tenth of the split's labels.
"""

import csv
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
from harness import DETECTOR, header, parse_arguments, row

from detector.core import boxes as geometry
from detector.datasets.dataset import Dataset
from detector.datasets.reading import read_dataset

SHARE_SPOILT = 0.05
KINDS = ("missing box", "wrong class")


class Spoilt(NamedTuple):
    kind: str
    image: str
    box: np.ndarray


def write_spoilt_copy(dataset: Dataset, folder: Path, kinds: tuple[str, ...] = KINDS, seed: int = 0) -> list[Spoilt]:
    random, classes = np.random.default_rng(seed), len(dataset.class_names)
    labels = [(sample, index) for sample in dataset.splits["train"] for index in range(len(sample.boxes))]
    chosen = random.permutation(len(labels))[: round(SHARE_SPOILT * len(labels))]
    kind_of = {labels[each]: kinds[turn % len(kinds)] for turn, each in enumerate(chosen)}
    spoilt = []
    for split in ("train", "val"):
        (folder / split).mkdir(parents=True, exist_ok=True)
        for sample in dataset.splits[split]:
            rows = []
            for index, (box, class_id) in enumerate(zip(sample.boxes, sample.class_ids, strict=True)):
                kind = kind_of.get((sample, index))
                if kind == "wrong class":
                    class_id = (class_id + random.integers(1, classes)) % classes
                elif kind == "loose box":
                    box = box + np.tile(box[2:] - box[:2], 2) * random.uniform(0.05, 0.3, 4) * [-1, -1, 1, 1]
                    box = geometry.clip(box[None], sample.height, sample.width)[0]
                if kind:
                    spoilt.append(Spoilt(kind, sample.path.name, box))
                if kind != "missing box":
                    fractions = np.concatenate([(box[:2] + box[2:]) / 2, box[2:] - box[:2]])
                    rows.append(" ".join(map(str, [class_id, *fractions / np.tile([sample.width, sample.height], 2)])))
            shutil.copyfile(sample.path, folder / split / sample.path.name)
            (folder / split / f"{sample.path.stem}.txt").write_text("\n".join(rows))
    (folder / "classes.txt").write_text("\n".join(dataset.class_names))
    return spoilt


def found_in_top_tenth(spoilt: list[Spoilt], ranking: Path) -> list[Spoilt]:
    with ranking.open(encoding="utf-8-sig", newline="") as file:
        rows = [each for each in csv.DictReader(file) if each["split"] == "train"]
    top = rows[: sum(bool(each["label"]) for each in rows) // 10]

    def is_about(each: dict[str, str], mistake: Spoilt) -> bool:
        box = np.array([[each[corner] for corner in ("x1", "y1", "x2", "y2")]], np.float32)
        is_same_kind = bool(each["label"]) == (mistake.kind != "missing box")
        is_same_place = Path(each["image"]).name == mistake.image and geometry.ious(box, mistake.box[None])[0, 0] >= 0.5
        return is_same_kind and is_same_place

    return [mistake for mistake in spoilt if any(is_about(each, mistake) for each in top)]


if __name__ == "__main__":
    bench, datasets = parse_arguments(__doc__, ["cards", "bccd", "aquarium"])
    header("Data", *KINDS, "Both")
    for name in datasets:
        copy, run, report = (bench.work / f"{name}-spoilt{part}" for part in ("", "-run", "-check"))
        spoilt = write_spoilt_copy(read_dataset(bench.data / name), copy)
        bench.measure(run.name, *DETECTOR, "train", f"data={copy}", f"out={run}")
        bench.measure(report.name, *DETECTOR, "check", f"data={copy}", f"model={run}", f"out={report}")
        found = found_in_top_tenth(spoilt, report / "mistakes.csv")
        counts = [[sum(each.kind == kind for each in group) for group in (found, spoilt)] for kind in KINDS]
        row(name, *(f"{hits} of {total}" for hits, total in counts), f"{len(found) / len(spoilt):.0%}")

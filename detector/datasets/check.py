"""`detector check`: what a dataset holds, all that is wrong with it, and what its labels look like."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from detector.core import boxes as box_maths
from detector.core import console
from detector.core.drawing import contact_sheet, draw_boxes
from detector.core.errors import InputError
from detector.core.files import make_folder, write_json, write_text
from detector.core.images import read_image, write_image
from detector.datasets.dataset import EVERY_CLASS, Dataset, Sample
from detector.datasets.findings import Findings
from detector.datasets.formats.coco import to_coco
from detector.datasets.reading import DatasetOptions, survey

DECODING_THREADS = 4
CASES_PRINTED = 100  # of each kind of problem; problems.txt has them all
PREVIEWS, PREVIEW_COLUMNS, PREVIEW_SIDE = 16, 4, 480
TINY_SIDE = 8  # pixels at the network's input: one cell of the finest map
SIDE_EDGES = (0, 4, TINY_SIDE, 32, 96, np.inf)
TINY_SHARE_WORTH_ADVICE = 0.2


@dataclass(frozen=True)
class CheckResult:
    dataset: Dataset
    warnings: list[str]
    annotations: Path
    previews: Path


def check_dataset(path: Path, options: DatasetOptions, out: Path, image_size: tuple[int, int]) -> CheckResult:
    """Print and write the whole report, and only then refuse a dataset that training would refuse."""
    dataset, findings = survey(path, options)
    digests = _decode_all(dataset, findings)
    readable = {
        split: [sample for sample in samples if sample.path in digests] for split, samples in dataset.splits.items()
    }
    dataset = replace(dataset, splits=readable)
    _find_copies(dataset, digests, findings)
    _find_odd_labels(dataset, findings)

    console.say(f"{dataset.root}: {dataset.format}, {len(dataset.class_names)} classes")
    for note in findings.notes:
        console.say(note)
    if digests:
        _show_counts(dataset)
        _show_box_sizes(dataset, image_size)
    console.say("\n" + _problem_list(findings, CASES_PRINTED))

    warnings = [f"{kind}: {case}" for kind, cases in findings.warnings.items() for case in cases]
    result = CheckResult(dataset, warnings, make_folder(out) / "annotations.json", out / "previews.jpg")
    write_json(result.annotations, to_coco(dataset.splits, dataset.class_names))
    write_text(out / "problems.txt", _problem_list(findings) + "\n")
    if digests:
        write_image(result.previews, _previews(dataset))
    console.say(f"\nWrote annotations.json, problems.txt{' and previews.jpg' if digests else ''} to {out}")
    if findings.errors:
        raise InputError(
            f"Problems that would stop training: {len(findings.errors):,}. The first: {findings.errors[0]}"
        )
    return result


def _samples(dataset: Dataset) -> list[Sample]:
    return [sample for samples in dataset.splits.values() for sample in samples]


def _decode_all(dataset: Dataset, findings: Findings) -> dict[Path, bytes]:
    """A digest of the pixels of each image that can be decoded."""

    def digest(path: Path) -> bytes | InputError:
        try:
            return hashlib.sha256(read_image(path).data).digest()
        except InputError as error:
            return error

    paths = list(dict.fromkeys(sample.path for sample in _samples(dataset)))
    pool = ThreadPoolExecutor(DECODING_THREADS)
    try:
        outcomes = list(console.track(pool.map(digest, paths), "Decoding images", len(paths)))
    finally:
        pool.shutdown(cancel_futures=True)  # so that Ctrl-C does not wait for the rest
    findings.errors += [str(outcome) for outcome in outcomes if isinstance(outcome, InputError)]
    return {path: outcome for path, outcome in zip(paths, outcomes, strict=True) if isinstance(outcome, bytes)}


def _find_copies(dataset: Dataset, digests: dict[Path, bytes], findings: Findings) -> None:
    training = {digests[sample.path]: sample.path for sample in dataset.splits.get("train", ())}
    for split in ("val", "test"):
        for sample in dataset.splits.get(split, ()):
            original = training.get(digests[sample.path], sample.path)
            if original != sample.path:
                findings.warn(f"Duplicates shared by train and {split}", f"{original} and {sample.path}")


def _find_odd_labels(dataset: Dataset, findings: Findings) -> None:
    for sample in _samples(dataset):
        labels = list(zip(sample.class_ids.tolist(), map(tuple, sample.boxes.tolist()), strict=True))
        if len(set(labels)) < len(labels):
            findings.warn("Images with the same box twice", sample.path)
    if "train" in dataset.splits:
        for class_id in np.flatnonzero(_class_counts(dataset.splits["train"], dataset) == 0):
            findings.warn("Classes with no box to train on", dataset.class_names[class_id])


def _class_counts(samples: list[Sample], dataset: Dataset) -> np.ndarray:
    class_ids = [class_id for sample in samples for class_id in sample.class_ids[~sample.ignored].tolist()]
    return np.bincount(np.array(class_ids, int), minlength=len(dataset.class_names))


def _show_counts(dataset: Dataset) -> None:
    columns = []
    for samples in dataset.splits.values():
        counts = _class_counts(samples, dataset)
        backgrounds = sum(bool(sample.ignored.all()) for sample in samples)
        regions = sum(sample.ignored.sum() for sample in samples)
        columns.append([f"{count:,}" for count in (len(samples), backgrounds, regions, counts.sum(), *counts)])
    titles = [
        "images",
        "  background",
        "ignore regions",
        "boxes",
        *(f"  {name}" for name in dataset.class_names),
    ]
    console.say("")
    console.show_table(["", *dataset.splits], zip(titles, *columns, strict=True))


def _show_box_sizes(dataset: Dataset, image_size: tuple[int, int]) -> None:
    height, width = image_size
    sides = np.concatenate(
        [
            box_maths.sizes(sample.boxes[~sample.ignored]).min(axis=1)
            * min(height / sample.height, width / sample.width)
            for sample in _samples(dataset)
        ]
    )
    if not len(sides):
        return
    counts, _ = np.histogram(sides, SIDE_EDGES)
    rows = [
        (
            f"{low} to {high} px" if high < np.inf else f"{low} px or more",
            f"{count:,}",
            f"{count / len(sides):.0%}",
        )
        for low, high, count in zip(SIDE_EDGES, SIDE_EDGES[1:], counts, strict=False)
    ]
    console.say("")
    console.show_table([f"shorter side at {width}×{height}", "boxes", "share"], rows)
    if (tiny := (sides < TINY_SIDE).mean()) > TINY_SHARE_WORTH_ADVICE:
        console.say(f"{tiny:.0%} of the boxes shrink below {TINY_SIDE} px. Try a larger image_size=, or tile=true.")


def _problem_list(findings: Findings, limit: int | None = None) -> str:
    lines = []
    for kind, cases in {"Errors, which stop training": findings.errors, **findings.warnings}.items():
        if cases:
            lines += [f"{kind} ({len(cases):,}):", *(f"  {case}" for case in cases[:limit])]
        if limit and len(cases) > limit:
            lines.append(f"  ... and {len(cases) - limit:,} more, in problems.txt")
    return "\n".join(lines) or "No problems found."


def _previews(dataset: Dataset) -> np.ndarray:
    """Images from all through the dataset, shrunk before they are drawn on so that labels stay legible."""
    samples = _samples(dataset)
    tiles = []
    for index in np.linspace(0, len(samples) - 1, min(PREVIEWS, len(samples))).round().astype(int):
        sample = samples[index]
        scale = PREVIEW_SIDE / max(sample.height, sample.width)
        size = (max(1, round(sample.width * scale)), max(1, round(sample.height * scale)))
        pixels = cv2.resize(read_image(sample.path), size, interpolation=cv2.INTER_AREA)
        names = ["" if class_id == EVERY_CLASS else dataset.class_names[class_id] for class_id in sample.class_ids]
        labels = [
            f"ignore {name}".strip() if ignored else name for name, ignored in zip(names, sample.ignored, strict=True)
        ]
        tiles.append(draw_boxes(pixels, sample.boxes * scale, sample.class_ids, labels))
    return contact_sheet(tiles, PREVIEW_COLUMNS, PREVIEW_SIDE)

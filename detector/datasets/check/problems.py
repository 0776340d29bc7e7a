"""The problems that only `check` looks for, and the list of them all."""

import numpy as np

from detector.datasets.check.tables import class_counts
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.findings import Findings
from detector.datasets.validation import likeness
from detector.datasets.validation.fingerprints import FINGERPRINT, Fingerprint


def find_shared_images(dataset: Dataset, prints: dict[Sample, Fingerprint], findings: Findings) -> None:
    """Validation and test images that are copies of a training image, or nearly the same picture."""
    if not (train := dataset.splits.get("train")):
        return
    train_prints = np.array([prints[sample] for sample in train], FINGERPRINT)
    for split in ("val", "test"):
        samples = dataset.splits.get(split, [])
        own = np.array([prints[sample] for sample in samples], FINGERPRINT)
        distances, nearest = likeness.nearest(own["look"], train_prints["look"])
        for sample, original, distance, index in zip(
            samples, likeness.originals(own, train_prints), distances, nearest, strict=True
        ):
            if original < 0 and distance < likeness.ALIKE:
                findings.warn(f"Near-identical images in train and {split}", f"{train[index].path} and {sample.path}")
            elif original >= 0 and train[original].path != sample.path:  # the reader reports a file that is in both
                findings.warn(f"Duplicates shared by train and {split}", f"{train[original].path} and {sample.path}")


def find_odd_labels(dataset: Dataset, findings: Findings) -> None:
    for sample in dataset.samples:
        labels = list(zip(sample.class_ids.tolist(), map(tuple, sample.boxes.tolist()), strict=True))
        if len(set(labels)) < len(labels):
            findings.warn("Images with the same box twice", sample.path)
    if "train" in dataset.splits:
        for class_id in np.flatnonzero(class_counts(dataset.splits["train"], dataset) == 0):
            findings.warn("Classes with no box to train on", dataset.class_names[class_id])


def problem_list(findings: Findings, limit: int | None = None) -> str:
    lines = []
    for kind, cases in {"Errors, which stop training": findings.errors, **findings.warnings}.items():
        if cases:
            lines += [f"{kind} ({len(cases):,}):", *(f"  {case}" for case in cases[:limit])]
        if limit and len(cases) > limit:
            lines.append(f"  ... and {len(cases) - limit:,} more, in problems.txt")
    return "\n".join(lines) or "No problems found."

"""Leaving out the images whose damage shows only when they are decoded."""

from dataclasses import replace

from detector.datasets.dataset import Dataset
from detector.datasets.findings import Findings
from detector.datasets.validation.fingerprints import readable_fingerprints


def without_unreadable(dataset: Dataset, findings: Findings) -> Dataset:
    readable = readable_fingerprints(dataset.samples, findings)
    splits = {split: [each for each in samples if each in readable] for split, samples in dataset.splits.items()}
    return replace(dataset, splits={split: samples for split, samples in splits.items() if samples})

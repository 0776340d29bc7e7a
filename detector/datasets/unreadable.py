"""The images whose damage shows only when they are decoded."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from detector.core.errors import InputError
from detector.datasets.dataset import Dataset, Sample
from detector.datasets.findings import Findings
from detector.datasets.validation.fingerprints import fingerprints, readable_fingerprints


def without_unreadable(dataset: Dataset, findings: Findings) -> Dataset:
    readable = readable_fingerprints(dataset.samples, findings)
    splits = {split: [each for each in samples if each in readable] for split, samples in dataset.splits.items()}
    return replace(dataset, splits={split: samples for split, samples in splits.items() if samples})


@contextmanager
def naming_unreadable(samples: Sequence[Sample]) -> Iterator[None]:
    """If damaged images end the block, the error names them all, and the key that leaves them out."""
    try:
        yield
    except InputError:
        fingerprints(samples)
        raise

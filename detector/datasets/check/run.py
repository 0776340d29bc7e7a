"""One run of `check`, from reading the dataset to writing the report."""

from dataclasses import dataclass, replace
from pathlib import Path

from detector.core.console import say
from detector.core.errors import InputError
from detector.core.images import encode_image
from detector.core.outputs import Outputs
from detector.datasets.check.previews import previews
from detector.datasets.check.problems import find_odd_labels, find_shared_images, problem_list
from detector.datasets.check.tables import show_box_sizes, show_counts
from detector.datasets.coco_json import to_coco
from detector.datasets.combining import survey_all
from detector.datasets.dataset import Dataset
from detector.datasets.options import DatasetOptions
from detector.datasets.validation.fingerprints import readable_fingerprints

FILES = ("annotations.json", "problems.txt", "previews.jpg")
CASES_PRINTED = 100  # of each kind of problem; problems.txt has them all


@dataclass(frozen=True)
class DatasetReport:
    dataset: Dataset
    warnings: list[str]
    annotations: Path
    previews: Path


def check_dataset(
    paths: list[Path], options: DatasetOptions, outputs: Outputs, image_size: tuple[int, int]
) -> DatasetReport:
    """Print and write the whole report, and only then refuse a dataset that training would refuse."""
    annotations, problems, sheet = (outputs.folder / name for name in FILES)
    outputs.require_replaceable([annotations, problems, sheet])

    dataset, findings = survey_all(paths, options)
    prints = readable_fingerprints(dataset.samples, findings)
    readable = {split: [sample for sample in samples if sample in prints] for split, samples in dataset.splits.items()}
    dataset = replace(dataset, splits=readable)
    find_shared_images(dataset, prints, findings)
    find_odd_labels(dataset, findings)

    say("\n".join([f"{dataset.root}: {dataset.format}, {len(dataset.class_names)} classes", *findings.notes]))
    if prints:
        show_counts(dataset)
        show_box_sizes(dataset, image_size)
    say("\n" + problem_list(findings, CASES_PRINTED))

    outputs.write_json(annotations, to_coco(dataset.splits, dataset.class_names))
    outputs.write_text(problems, problem_list(findings) + "\n")
    if prints:
        outputs.write_bytes(sheet, encode_image(sheet, previews(dataset)))
    else:
        outputs.remove(sheet)
    say(f"\nWrote annotations.json, problems.txt{' and previews.jpg' if prints else ''} to {outputs.folder}")
    if findings.errors:
        raise InputError(
            f"Problems that would stop training: {len(findings.errors):,}. The first: {findings.errors[0]}"
        )
    warnings = [f"{kind}: {case}" for kind, cases in findings.warnings.items() for case in cases]
    return DatasetReport(dataset, warnings, annotations, sheet)

"""Several datasets as one. Classes merge by name, and each image remembers its part and the classes that it labels."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import compress, count
from pathlib import Path

import numpy as np

from detector.core.errors import InputError
from detector.datasets.classes import match_names, renumbered, select_classes, some_names
from detector.datasets.dataset import Dataset, Part
from detector.datasets.findings import Findings
from detector.datasets.formats.yolo import UNNAMED_NOTE
from detector.datasets.options import DatasetOptions
from detector.datasets.reading import refuse_keys_without_effect, survey
from detector.datasets.side_by_side import exports_in
from detector.datasets.splits import SPLIT_WORDS, SPLITS, split_meant, splits_of_folders

MOST_MISSED_BY_CHANCE = 3  # images: where this many with a class are expected, one part in twenty has none


def read_all(paths: Sequence[Path], options: DatasetOptions) -> Dataset:
    dataset, findings = survey_all(paths, options)
    findings.raise_errors()
    return dataset


def survey_all(paths: Sequence[Path], options: DatasetOptions) -> tuple[Dataset, Findings]:
    """As `survey`, for any number of datasets, or of folders that hold several."""
    findings = Findings(accepts_doubts=options.doubtful_labels == "accept")
    paths = [export for path in paths for export in exports_in(path, options, findings) or [path]]
    if len(paths) == 1:
        if options.unlabelled_classes:
            raise InputError(f"unlabelled_classes= is for several datasets, and {paths[0]} is one. Leave it out.")
        return survey(paths[0], options)

    parts, named_splits = {}, _splits_by_name(paths)
    for name, path in _by_short_name(paths).items():
        dataset, own = survey(path, replace(options, keep=None, drop=(), rename={}), is_part=True)
        if dataset.splits.keys() == {"train"} and (split := named_splits.get(path)):
            dataset = replace(dataset, splits={split: dataset.samples})
        part = Part(name, dataset.root, dataset.format, dataset.val_is_test)
        parts[part] = dataset
        findings.errors += own.errors
        findings.notes += part.about(own.notes)
        for kind, cases in own.warnings.items():
            findings.warnings[kind] += cases
    refuse_keys_without_effect(options, {part.format for part in parts})
    if options.format and all(part.format != options.format.lower() for part in parts):
        raise InputError(f"data_format={options.format} fits none of these datasets. Leave it out.")
    _doubt_unnamed(parts, options, findings)

    names, new_ids = _merged_classes(parts, findings)
    datasets = [renumbered(dataset, ids, names) for dataset, ids in zip(parts.values(), new_ids, strict=True)]
    as_part = partial(_as_part, labels_all=options.unlabelled_classes == "background")
    dataset = _joined(map(as_part, datasets, parts, _labelled_classes(datasets, new_ids)))
    if dataset.class_names:
        dataset = select_classes(dataset, options.keep, options.drop, options.rename)
    findings.notes += [*dataset.notes, *map(_described, dataset.parts())]
    if not findings.errors and all(sample.ignored.all() for sample in dataset.samples):
        findings.errors.append(f"{' and '.join(map(str, paths))} have not one box to use.")
    return replace(dataset, notes=findings.summary()), findings


def each_part(dataset: Dataset, change: Callable[[Dataset], Dataset], split: str) -> Dataset:
    """Change each part as if it were alone. The result's `split` holds what each part would give for that name."""
    if not any(sample.part for sample in dataset.samples):
        return change(dataset)
    parts, notes, wanted = [], list(dataset.notes), SPLIT_WORDS.get(split.lower(), split)
    for before in dataset.parts():
        part, after = before.samples[0].part, change(before)
        assert part
        notes += part.about(after.notes)
        meant = split_meant(after, split)
        stands_in = meant in after.splits and meant != "test"  # a part that is all for testing never validates
        parts.append(replace(after, splits=after.splits | {wanted: after.splits[meant]}) if stands_in else after)
    return replace(_joined(parts), notes=notes)


def _joined(parts: Iterable[Dataset]) -> Dataset:
    parts = list(parts)
    splits = {
        split: [sample for part in parts for sample in part.splits.get(split, ())]
        for split in SPLITS
        if any(split in part.splits for part in parts)
    }
    roots = [part.root for part in parts]
    root = Path(os.path.commonpath(roots)) if len({each.anchor for each in roots}) == 1 else roots[0]
    return Dataset(root, ", ".join(dict.fromkeys(part.format for part in parts)), parts[0].class_names, splits)


def _by_short_name(paths: Sequence[Path]) -> dict[str, Path]:
    """Each is named by the shortest end of its path that tells it from the others."""
    [(place, times)] = Counter(path.resolve() for path in paths).most_common(1)
    if times > 1:
        raise InputError(f"data= has {place} {times} times. Give each dataset once.")
    whole = [Path(os.path.abspath(path)).parts for path in paths]  # noqa: PTH100 - a link keeps its own name
    ends = ([Path(*parts[-length:]).as_posix() for parts in whole] for length in count(1))
    return dict(zip(next(names for names in ends if len(set(names)) == len(names)), paths, strict=True))


def _splits_by_name(paths: Sequence[Path]) -> dict[Path, str | None]:
    """As in data=[train,valid]. The names are no splits if they would leave nothing to train on."""
    splits = splits_of_folders({Path(path.stem) for path in paths})
    return {} if set(splits.values()) <= {"val", "test"} else {path: splits[Path(path.stem)] for path in paths}


def _doubt_unnamed(parts: Mapping[Part, Dataset], options: DatasetOptions, findings: Findings) -> None:
    unnamed = [dataset for dataset in parts.values() if dataset.class_names and _has_only_ids(dataset)]
    for dataset in unnamed:
        if len(unnamed) > 1 or not options.rename.keys() >= set(dataset.class_names):
            problem = f"Nothing names the classes of {dataset.root}, so they cannot be matched with the others'."
            remedy = "Put names in its class column." if dataset.format == "csv" else "Add a classes.txt there."
            findings.doubt(problem, remedy, may_be_right=True)


def _has_only_ids(dataset: Dataset) -> bool:
    return UNNAMED_NOTE in dataset.notes or (dataset.format == "csv" and all(map(str.isdecimal, dataset.class_names)))


def _merged_classes(parts: Mapping[Part, Dataset], findings: Findings) -> tuple[list[str], list[list[int]]]:
    """All the names, in the parts' order, and the new id of each part's classes."""
    names, new_ids = list[str](), list[list[int]]()
    for part, dataset in parts.items():
        new_ids.append([])
        for name, index in zip(dataset.class_names, match_names(dataset.class_names, names), strict=True):
            if index is None or (len(name) == 1 and name != names[index]):  # K and k are different chess pieces
                index = len(names)
                names.append(name)
            elif name != names[index]:
                findings.notes += part.about([f"'{name}' is taken to be the class '{names[index]}'."])
            new_ids[-1].append(index)
    return names, new_ids


def _labelled_classes(datasets: Sequence[Dataset], named_ids: Sequence[Sequence[int]]) -> np.ndarray:
    """(parts, classes). A part labels the classes that it has boxes of, and perhaps others that it names.

    Tools list a project's classes whether or not anyone drew them. So a named class with no box counts only if it is
    rare enough elsewhere to be missing by chance, or if the part is nothing but background.
    """
    shape = len(datasets), len(datasets[0].class_names)
    images_with, is_named = np.zeros(shape), np.zeros(shape, bool)
    for row, (dataset, ids) in enumerate(zip(datasets, named_ids, strict=True)):
        is_named[row, list(ids) or slice(None)] = True
        for sample in dataset.samples:
            images_with[row, sample.class_ids[~sample.ignored]] += 1
    has_boxes, images = images_with > 0, np.array([[len(dataset.samples)] for dataset in datasets])
    expected = images * images_with.sum(0) / np.maximum((images * has_boxes).sum(0), 1)
    return has_boxes | (is_named & ((expected < MOST_MISSED_BY_CHANCE) | ~has_boxes.any(1, keepdims=True)))


def _as_part(dataset: Dataset, part: Part, in_part: np.ndarray, labels_all: bool) -> Dataset:
    @cache
    def labelled(in_image: tuple[bool, ...] | None) -> tuple[bool, ...]:
        return tuple((np.logical_and(in_part, in_image or True) | labels_all).tolist())

    splits = {
        split: [replace(sample, part=part, labelled=labelled(sample.labelled)) for sample in samples]
        for split, samples in dataset.splits.items()
    }
    return replace(dataset, splits=splits)


def _described(dataset: Dataset) -> str:
    part = dataset.samples[0].part
    assert part
    line = f"{part.name} ({dataset.format}): {dataset.image_counts} images."
    labelled = np.any(list({sample.labelled or () for sample in dataset.samples}), axis=0)
    unlabelled = list(compress(dataset.class_names, ~labelled))
    return f"{line} Not labelled there, and so not background: {some_names(unlabelled)}." if unlabelled else line

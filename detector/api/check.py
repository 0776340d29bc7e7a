"""detector.check"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Unpack

from detector.api.config import configure
from detector.api.data import DataKeys
from detector.api.load import load_configured
from detector.core.card import ImageSize, as_size
from detector.core.checking import checked
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.keys import CheckKeys
from detector.core.outputs import Outputs
from detector.datasets.check import DatasetReport, check_dataset
from detector.evaluation.mistakes import PAGE, TABLE, Suspect, find_mistakes

DEFAULT_IMAGE_SIZE = 320


@dataclass(frozen=True)
class CheckResult(DatasetReport):
    mistakes: list[Suspect] = field(default_factory=list, repr=False)  # with model=, the rows of mistakes.csv


@dataclass(frozen=True)
class _Keys:
    model: Path | None
    image_size: ImageSize | None
    out: Path | None


def check(**keys: Unpack[CheckKeys]) -> CheckResult:
    """Read a dataset, and report what it holds and every problem in it. Takes the keys of `detector check --help`.

    Example:
        >>> result = detector.check(data="my-dataset", model="runs/train")
        >>> print(result.dataset.class_names, result.warnings)
        >>> for each in result.mistakes[:10]:
        ...     print(each.kind, each.suspicion, each.sample.path, each.box)
    """
    config = configure("check", keys, {"data": "a dataset's folder or index file"})
    own, data = checked(config, _Keys), checked(config, DataKeys)
    for path in data.paths:
        if not path.exists():
            raise InputError(f"The dataset {path} does not exist.")
    for key in ("class_names", "threads"):
        if config[key] is not None and own.model is None:
            raise InputError(f"{key}= has no effect without model=. Set that, or leave out {key}=.")
    predictor = load_configured(config) if own.model else None
    outputs = Outputs.create(own.out, "check")
    if predictor:
        outputs.require_replaceable([outputs.folder / TABLE, outputs.folder / PAGE])

    image_size = predictor.image_size if predictor else as_size(own.image_size or DEFAULT_IMAGE_SIZE)
    report = check_dataset(data.paths, data.options, outputs, image_size)
    mistakes = find_mistakes(report.dataset, predictor, own.model.name, outputs) if own.model and predictor else []
    say(f"Next: {command_line('train', **data.all_as_typed)}")
    return CheckResult(**vars(report), mistakes=mistakes)

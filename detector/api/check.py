"""detector.check"""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from detector.api.config import configure
from detector.api.data import DataKeys
from detector.core.card import ImageSize, as_size
from detector.core.checking import checked
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.keys import CheckKeys
from detector.core.outputs import Outputs
from detector.datasets.check import CheckResult, check_dataset


@dataclass(frozen=True)
class _Keys:
    image_size: ImageSize
    out: Path | None


def check(**keys: Unpack[CheckKeys]) -> CheckResult:
    """Read a dataset, and report what it holds and every problem in it. Takes the keys of `detector check --help`.

    Example:
        >>> result = detector.check(data="my-dataset")
        >>> print(result.dataset.class_names, result.warnings)
    """
    config = configure("check", keys, {"data": "a dataset's folder or index file"})
    own, data = checked(config, _Keys), checked(config, DataKeys)
    for path in data.paths:
        if not path.exists():
            raise InputError(f"The dataset {path} does not exist.")
    result = check_dataset(data.paths, data.options, Outputs.create(own.out, "check"), as_size(own.image_size))
    say(f"Next: {command_line('train', data=data.as_typed)}")
    return result

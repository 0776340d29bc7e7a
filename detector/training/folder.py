"""A run's folder: which runs may use it, and its files."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import yaml

from detector.core.card import ModelCard
from detector.core.console import command_line, warn
from detector.core.errors import InputError
from detector.core.ledger import Ledger
from detector.core.outputs import Outputs
from detector.models.checkpoint import Description, write_checkpoint
from detector.models.network import Network

CONFIG, BEST, LAST = "config.yaml", "best.ckpt", "last.ckpt"
METRICS, REPORT, SPLIT = "metrics.csv", "report.html", "split.json"
RESULTS = (BEST, LAST, METRICS, REPORT, SPLIT)


def require_usable(out: Path | None, resume: Path | None) -> None:
    """Refuse a folder in which the run would replace what it must not. This writes nothing."""
    if resume:
        if (resume / BEST).exists() and not (resume / LAST).exists():
            raise InputError(
                f"{resume} has no {LAST} to go on from, and starting again would replace its {BEST}. "
                f"Start a new run from that with weights={resume / BEST}."
            )
        if not _is_unrecorded(resume):
            Outputs(resume).require_replaceable(resume / name for name in RESULTS)
    elif out:
        if (out / LAST).exists() or (out / BEST).exists() or Outputs(out).is_ours(out / CONFIG):
            raise InputError(
                f"{out} already holds a run. Choose another out=, or go on with: {command_line('train', resume=out)}"
            )
        Outputs(out).require_replaceable(out / name for name in (CONFIG, *RESULTS))


@contextmanager
def reserved(out: Path | None, resume: Path | None) -> Iterator[Path]:
    """The run's folder, which no other run can have meanwhile."""
    outputs = Outputs(resume) if resume else Outputs.create(out, "train")
    with outputs.reserved("a run"):
        require_usable(out, resume)  # another run may have come and gone since the first look
        if resume and _is_unrecorded(resume):
            for name in (*RESULTS, CONFIG):
                outputs.adopt(resume / name)
        yield outputs.folder


def _is_unrecorded(run: Path) -> bool:
    """Whether the run was written before detector kept a ledger, or was copied without it."""
    return not Ledger(run).lists(run / CONFIG)


@dataclass
class RunFolder:
    path: Path
    config: dict[str, Any]
    split: Mapping[str, Sequence[str]]  # each split's images
    _outputs: Outputs = field(init=False)

    def __post_init__(self) -> None:
        self._outputs = Outputs(self.path)

    @property
    def best(self) -> Path:
        return self.path / BEST

    @property
    def last(self) -> Path:
        return self.path / LAST

    def write_settings(self) -> None:
        config = self.path / CONFIG
        if config.exists() and not self._outputs.is_ours(config):
            warn(f"{config} has been edited, so it is left as it is, without this command's keys.")
        else:
            self._outputs.write_text(config, yaml.safe_dump(self.config, sort_keys=False, allow_unicode=True))
        self._outputs.write_json(self.path / SPLIT, self.split)

    def write_best(self, card: ModelCard, description: Description, network: Network) -> None:
        with self._outputs.draft(self.best) as draft:
            write_checkpoint(draft, card, description, network)

    def write_last(self, trainer: pl.Trainer) -> None:
        """Every process must call this."""
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.last, weights_only=False)  # writes nothing, but the first one waits for it
            return
        with self._outputs.draft(self.last) as draft:
            try:
                trainer.save_checkpoint(draft, weights_only=False)
            except OSError as error:  # it would name one of Lightning's temporary files
                raise OSError(error.errno, error.strerror) from None

    def write_metrics(self, rows: Sequence[Mapping[str, float]]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(text, list(dict.fromkeys([*(name for row in rows for name in row), "map", "map50"])))
        writer.writeheader()
        writer.writerows({name: round(value, 6) for name, value in row.items()} for row in rows)
        self._outputs.write_text(self.path / METRICS, text.getvalue())

    def write_report(self, page: str) -> None:
        self._outputs.write_text(self.path / REPORT, page)

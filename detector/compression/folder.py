"""A compression's folder. What it holds tells how far the work has come, so that it can go on after an interruption."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import yaml

from detector.compression.settings import KEYS
from detector.core.console import command_line
from detector.core.errors import InputError
from detector.core.outputs import Outputs
from detector.models.checkpoint import Checkpoint, write_checkpoint
from detector.training import folder as run

TABLE, PAGE, INT8, STEPS = "compression.csv", "compression.html", "best-int8.tflite", "steps"
SOURCE = Path(STEPS, "source.ckpt")  # a copy, so that a resume finds the model as it was
RUN_FILES = (*run.RESULTS, run.CONFIG)


@dataclass(frozen=True)
class CompressionFolder:
    outputs: Outputs

    @classmethod
    @contextmanager
    def reserved(cls, out: Path | None, resume: Path | None) -> Iterator[Self]:
        outputs = Outputs(resume) if resume else Outputs.create(out, "compress")
        with outputs.reserved("a compression"):
            require_usable(out, resume)
            yield cls(outputs)

    @property
    def path(self) -> Path:
        return self.outputs.folder

    @property
    def source(self) -> Path:
        return self.path / SOURCE

    def step(self, name: object) -> Path:
        return self.path / STEPS / str(name)

    def write_keys(self, keys: dict[str, Any]) -> None:
        self.outputs.write_text(self.path / KEYS, yaml.safe_dump(keys, sort_keys=False, allow_unicode=True))

    def write_checkpoint(self, path: Path, checkpoint: Checkpoint) -> None:
        with self.outputs.draft(path) as draft:
            write_checkpoint(draft, checkpoint.card, checkpoint.description, checkpoint.network())

    def promote(self, step: Path) -> None:
        """Copy that run's files to the top, which is then a run's folder like any other."""
        for name in RUN_FILES:
            self.outputs.write_bytes(self.path / name, (step / name).read_bytes())


def require_usable(out: Path | None, resume: Path | None) -> None:
    """Refuse a folder in which the compression would replace what it must not. This writes nothing."""
    if resume and (resume / PAGE).exists():
        more = command_line("train", resume=resume, epochs="N")
        raise InputError(f"The compression in {resume} is finished. To train its model for longer: {more}")
    if out and not resume:
        if (out / KEYS).exists():
            go_on = command_line("compress", resume=out)
            raise InputError(f"{out} already holds a compression. Choose another out=, or go on with: {go_on}")
        run.require_usable(out, None)
        if (out / STEPS).exists():
            raise InputError(f"{out / STEPS} already exists, and compress needs that name. Choose another out=.")
        Outputs(out).require_replaceable(out / name for name in (TABLE, PAGE, INT8))

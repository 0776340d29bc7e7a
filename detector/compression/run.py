"""One compression: prune and recover in steps, until the real int8 file is within the budget."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from detector.compression.costs import Cost
from detector.compression.folder import INT8, PAGE, CompressionFolder
from detector.compression.int8_files import Int8Files, costs_of
from detector.compression.plan import Plan, plan_for
from detector.compression.pruning import Pruner, smallest
from detector.compression.report import Row, smaller_sizes, write_report
from detector.compression.settings import CompressSettings
from detector.core.console import command_line, say
from detector.core.errors import DetectorError
from detector.core.parallel import core_count
from detector.models.checkpoint import Checkpoint, read_checkpoint
from detector.models.score_scaling import with_scaling
from detector.quantization.inference import checkpoint_predictor
from detector.runtime.exported import load_exported
from detector.training.callbacks.saving import Interrupted
from detector.training.folder import BEST, LAST, REPORT

CAUTION = 0.8  # the share of a saving that is asked of the convolutions, since what is cut cannot be put back
MOST_TRIES = 8  # at pruning to the budget, in one step
EXTRA_STEPS = 2  # for a file that recovery left just over it
INT8_KEPT, INT8_LOSS = 0.97, 0.005  # QAT follows if int8 keeps less than this share of the mAP, and loses more


class Train(Protocol):
    def __call__(self, out: Path, is_brief: bool = False, **keys: Any) -> None:
        """Run `train` on the source's data in that folder, or go on with the run that is there."""


@dataclass(frozen=True)
class CompressedRun:
    folder: Path
    best: Path
    last: Path
    int8: Path  # the proven TFLite file
    page: Path  # the table and the charts
    map: float  # this and the next three are the int8 file's
    mb: float
    ms: float
    speedup: float
    rows: list[Row]  # as in compression.csv

    def __fspath__(self) -> str:
        """So that a run can be given wherever a checkpoint can."""
        return str(self.best)


@dataclass(frozen=True)
class Compression:
    settings: CompressSettings
    source: Checkpoint
    pruner: Pruner
    files: Int8Files
    train: Train
    export: Callable[[Path, Path], object]  # a checkpoint to a proven int8 file

    def run(self, epochs: int, keys: dict[str, Any]) -> CompressedRun:
        """`keys` are saved, for a resume. Nothing is written until the budget is known to be within reach."""
        start = self.pruner.lightened(self.source)
        source, least = costs_of([self._source_file, self.files.trial(smallest(start))])
        say(f"As int8, the model takes {source.mb:.2f} MB, and {source.ms:.2f} ms on one thread of this machine.")
        plan = plan_for(self.settings, source, least, epochs)
        with CompressionFolder.reserved(self.settings.out, self.settings.resume) as folder:
            if not self.settings.resume:
                folder.write_checkpoint(folder.source, self.source)
                folder.write_keys(keys | {"steps": plan.steps, "epochs": epochs, "out": None})
            try:
                return self._finish(folder, self._steps(folder, plan, start))
            except (Interrupted, KeyboardInterrupt):
                raise Interrupted(f"Stopped. Go on with: {command_line('compress', resume=folder.path)}") from None

    @cached_property
    def _calibrated_source(self) -> Checkpoint:
        return self.files.calibrated(self.source)

    @cached_property
    def _source_file(self) -> bytes:
        return self.files.convert(self._calibrated_source)

    def _shares(self, file: bytes) -> np.ndarray:
        """Of the source's latency and size."""
        own, source = costs_of([file, self._source_file])
        return np.divide(own, source)

    def _steps(self, folder: CompressionFolder, plan: Plan, parent: Checkpoint) -> dict[str, Path]:
        """Each step's run, by its name in the table."""
        is_changed = parent.description.architecture != self.source.description.architecture
        runs, shares = {}, self._shares(self.files.trial(parent)) if is_changed else np.ones(2)
        for number in range(1, plan.steps + EXTRA_STEPS + 1):
            runs[f"step {number}"] = run = folder.step(number)
            pruned, is_last = folder.step(f"pruned-{number}.ckpt"), number >= plan.steps
            if not pruned.exists():
                say(f"\nStep {number} of {max(number, plan.steps)}: pruning.")
                folder.write_checkpoint(pruned, self._pruned(parent, shares, plan, number))
            keys = {"teacher": folder.source, "epochs": plan.epochs_of(number), "calibrate_scores": is_last}
            file = self._trained_file(folder, run, weights=pruned, is_brief=number != plan.steps, **keys)
            shares = self._shares(file.read_bytes())
            faster, smaller = 1 / shares
            say(f"Step {number} is {faster:.2f} times as fast as the source, and {smaller:.2f} times smaller.")
            if is_last and plan.is_met_by(shares):
                return runs | self._qat_if_it_helps(folder, run)
            parent = read_checkpoint(run / BEST)
        raise DetectorError(f"The budget is not met, as timings may have varied. The nearest model is {parent.path}.")

    def _pruned(self, parent: Checkpoint, shares: np.ndarray, plan: Plan, number: int) -> Checkpoint:
        """Pruning counts convolutions alone, so the last step tries real files until one is within the budget."""
        cut = self.pruner.cutter(with_scaling(parent, {}))
        pruned = cut(Cost(*plan.saving(number, shares) * CAUTION))
        for _ in range(MOST_TRIES if number >= plan.steps else 0):
            if plan.is_met_by(shares := self._shares(self.files.trial(pruned)), with_room=True):
                break
            pruned = cut(Cost(*plan.saving(number, shares) * (CAUTION, 1)))
        return pruned

    def _trained_file(self, folder: CompressionFolder, run: Path, **keys: Any) -> Path:
        if not (run / REPORT).exists():
            self.train(run, **keys)
        if not (run / INT8).exists():
            folder.outputs.write_bytes(run / INT8, self.files.convert(read_checkpoint(run / BEST)))
        return run / INT8

    def _qat_if_it_helps(self, folder: CompressionFolder, run: Path) -> dict[str, Path]:
        if self.settings.qat is False:
            return {}
        if self.settings.qat is True:
            self._trained_file(folder, folder.step("qat"), weights=run / BEST, qat=True)
            return {"QAT": folder.step("qat")}
        rounded, exact = self._map(run / INT8), self.files.map_of(checkpoint_predictor(read_checkpoint(run / BEST)))
        if rounded >= min(INT8_KEPT * exact, exact - INT8_LOSS):
            return {}
        say(f"\nint8 takes the mAP from {exact:.3f} to {rounded:.3f}, so quantisation-aware training follows.")
        if self._map(self._trained_file(folder, folder.step("qat"), weights=run / BEST, qat=True)) > rounded:
            return {"QAT": folder.step("qat")}
        say("That was no gain, so the model from before it is kept.")
        return {}

    def _finish(self, folder: CompressionFolder, runs: dict[str, Path]) -> CompressedRun:
        *earlier, final = runs
        folder.promote(runs[final])
        say("")
        self.export(folder.path / BEST, folder.path / INT8)

        files = {"source": folder.step("source.tflite"), **{name: runs[name] / INT8 for name in earlier}}
        files[final] = folder.path / INT8
        folder.outputs.write_bytes(files["source"], self._source_file)
        others = {}
        for height, width in smaller_sizes(self.source.card, self._shares(files[final].read_bytes())[0]):
            others[f"source at {width}×{height}"] = file = folder.step(f"source-{width}x{height}.tflite")
            folder.outputs.write_bytes(file, self.files.convert(self._calibrated_source, (height, width)))

        named = files | others
        costs = costs_of([file.read_bytes() for file in named.values()])
        rows = [Row(name, *cost, self._map(file)) for (name, file), cost in zip(named.items(), costs, strict=True)]
        write_report(folder, rows[: len(files)], rows[len(files) :])
        source, result = rows[0], rows[len(files) - 1]
        best, last, int8, page = (folder.path / name for name in (BEST, LAST, INT8, PAGE))
        speedup = source.ms / result.ms
        return CompressedRun(folder.path, best, last, int8, page, result.map, result.mb, result.ms, speedup, rows)

    def _map(self, file: Path) -> float:
        return self.files.map_of(load_exported(file, core_count()))

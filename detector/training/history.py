"""What a run has measured so far: each step's losses, and a row for each epoch."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any, Self

import torch
from torch import Tensor

from detector.core.detections import Detections
from detector.datasets.dataset import Sample
from detector.evaluation.metrics import Metrics, measure
from detector.training.forking import outside_a_fork

DIVERGED = 1000  # times the first step's loss

Row = dict[str, float]


@dataclass(frozen=True)
class Validation:
    metrics: Metrics
    samples: Sequence[Sample]
    found: Sequence[Detections]

    @classmethod
    def of(cls, samples: Sequence[Sample], found: Sequence[Detections], class_names: Sequence[str]) -> Self:
        return cls(outside_a_fork(partial(measure, samples, found, class_names)), samples, found)


class History:
    """Losses wait on their device until they are read, because reading one makes Python wait for a GPU."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._epoch_losses: dict[str, list[float]] = defaultdict(list)
        self._first_loss: float | None = None
        self._names: Sequence[str] = ()
        self._unread: list[Tensor] = []

    def note(self, names: Sequence[str], terms: Tensor) -> None:
        self._names = names
        self._unread.append(terms.detach())

    def read(self, mean_over_processes: Callable[[Tensor], Tensor]) -> Row | None:
        """Take in the noted losses. Returns the terms of the first step that diverged, if one did."""
        unread, self._unread = self._unread, []
        for values in mean_over_processes(torch.stack(unread)).tolist() if unread else ():
            terms, loss = dict(zip(self._names, values, strict=True)), sum(values)
            self._first_loss = self._first_loss or max(loss, 1.0)
            if not math.isfinite(loss) or loss > DIVERGED * self._first_loss:
                return terms
            for name, value in {"loss": loss, **{f"{name}_loss": value for name, value in terms.items()}}.items():
                self._epoch_losses[name].append(value)
        return None

    def epoch_means(self) -> Row:
        return {name: fmean(values) for name, values in self._epoch_losses.items()}

    def end_epoch(self, number: int, validation: Validation | None) -> None:
        if self._epoch_losses:  # none, if the run was resumed at the very end of an epoch
            scores = {"map": validation.metrics.map, "map50": validation.metrics.map50} if validation else {}
            self.rows.append({"epoch": number} | self.epoch_means() | scores)
            self._epoch_losses.clear()

    def state_dict(self) -> dict[str, Any]:
        return {"history": self.rows, "epoch_losses": dict(self._epoch_losses), "first_loss": self._first_loss}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._first_loss = state["history"], state["first_loss"]
        self._epoch_losses = defaultdict(list, state["epoch_losses"])

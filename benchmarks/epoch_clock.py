"""One measure of a GPU's training speed, for detector and the peer alike."""

import statistics
import time

import torch


class EpochClock:
    """Times each epoch's steps with their loading, and leaves out validation."""

    def __init__(self) -> None:
        self._started = 0.0
        self._rates: list[float] = []

    def start(self) -> None:
        self._started = self._now()

    def stop(self, images: int) -> None:
        self._rates.append(images / (self._now() - self._started))

    @property
    def images_per_second(self) -> float:
        return statistics.median(self._rates)

    def _now(self) -> float:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        return time.perf_counter()

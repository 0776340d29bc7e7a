"""Fewer torch threads for a while, as for `threads=`, without changing the count for the rest of the program."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from detector.coding.decoding import Output
from detector.runtime.backends.base import Backend

_one_at_a_time = threading.RLock()  # or one call would take another's count for the program's own


@contextmanager
def torch_threads(count: int | None) -> Iterator[None]:
    with _one_at_a_time:
        usual = torch.get_num_threads()
        torch.set_num_threads(count or usual)
        try:
            yield
        finally:
            torch.set_num_threads(usual)


class ThreadLimited(Backend):
    def __init__(self, backend: Backend, threads: int) -> None:
        self._backend, self._threads = backend, threads
        self.fixed_size, self.batch_size = backend.fixed_size, backend.batch_size
        self.channels_last = backend.channels_last

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        with torch_threads(self._threads):
            return self._backend.run(canvases)

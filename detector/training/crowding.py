"""Sharing the cores with other programs.

Between two operators, torch's OpenMP threads spin for milliseconds. That is fastest while they have the cores to
themselves. Beside another busy program, each spins away the time that its partner needs, and a step takes many
times as long. GNU OpenMP fixes its spin count as it loads, but all but stops spinning while it has more threads
than cores (see GOMP_SPINCOUNT in its manual). So idle threads are kept for as long as the cores are crowded. The
work is split as before, and no result changes.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from detector.core.parallel import core_count

LOOK_EVERY = 0.2  # seconds
CROWDED = 0.15  # of the time, spent waiting for a core
QUIET_LOOKS = 5  # in a row, before threads may spin again
PARALLEL_SIZE = 1 << 17  # elements; torch fills a smaller tensor on one thread


@contextmanager
def cores_shared() -> Iterator[None]:
    """For the thread that trains. Only Linux tells how long a thread has waited."""
    statistics, threads = Path(f"/proc/self/task/{threading.get_native_id()}/schedstat"), torch.get_num_threads()
    if threads == 1 or not statistics.exists():
        yield
        return
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(statistics, threads, finished), daemon=True)
    watcher.start()
    try:
        yield
    finally:
        finished.set()
        watcher.join()


def _watch(statistics: Path, threads: int, finished: threading.Event) -> None:
    looks = _crowded_at_each_look(statistics, finished)
    for crowded in looks:
        if crowded:
            with _idle_teams(math.ceil(core_count() / (threads - 1)) - 1):
                quiet = 0
                for still_crowded in looks:
                    quiet = 0 if still_crowded else quiet + 1
                    if quiet == QUIET_LOOKS:
                        break


def _crowded_at_each_look(statistics: Path, finished: threading.Event) -> Iterator[bool]:
    def seconds_waited() -> float:
        return int(statistics.read_text().split()[1]) / 1e9

    waited = seconds_waited()
    while not finished.wait(LOOK_EVERY):
        before, waited = waited, seconds_waited()
        yield waited - before > CROWDED * LOOK_EVERY


@contextmanager
def _idle_teams(count: int) -> Iterator[None]:
    """A thread that runs a parallel operator gets a team of OpenMP threads, which lives as long as it does."""
    released = threading.Event()

    def hold_a_team() -> None:
        torch.ones(PARALLEL_SIZE)
        released.wait()

    holders = [threading.Thread(target=hold_a_team, daemon=True) for _ in range(count)]
    for holder in holders:
        holder.start()
    try:
        yield
    finally:
        released.set()
        for holder in holders:
            holder.join()

"""Sharing the cores with other programs, in ways that change no result.

torch's threads spin while they wait for each other. That is fastest while they have the cores to themselves. Beside
another busy program, each spins away the time that its partner needs, and a step takes many times as long. Fewer
threads would cure that, but would round sums differently, and a run would depend on what ran beside it.
"""

import math
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from filelock import FileLock

from detector.core.parallel import core_count

TURN, LONGEST_WAIT, POLL = 0.5, 5.0, 0.002  # seconds
LOOK_EVERY = 0.2  # seconds
CROWDED = 0.15  # of the time, spent waiting for a core
QUIET_LOOKS = 5  # in a row, before threads may spin again
PARALLEL_SIZE = 1 << 17  # elements; torch fills a smaller tensor on one thread


class Turns:
    """Runs that each use most of the same cores take turns, because oneDNN's convolutions spin whatever is set."""

    def __init__(self, folder: Path | None = None) -> None:
        cores = abs(hash(frozenset(os.sched_getaffinity(0))))
        stem = (folder or Path(tempfile.gettempdir())) / f"detector-{os.getuid()}-cores-{cores:x}"
        self._queue, self._turn = (FileLock(f"{stem}-{name}.lock", LONGEST_WAIT) for name in ("queue", "turn"))
        self._ends_at = 0.0

    @staticmethod
    def are_needed() -> bool:
        threads = torch.get_num_threads()
        return hasattr(os, "sched_getaffinity") and threads > max(1, core_count() / 2)

    def wait(self) -> None:
        """Before each step. Whoever waits holds the queue, so a run cannot take two turns ahead of it."""
        if time.monotonic() < self._ends_at:
            return
        self.give_way()
        length = 10 * LONGEST_WAIT  # without a turn, if the other run is suspended or the files cannot be made
        with suppress(OSError), self._queue.acquire(poll_interval=POLL):
            self._turn.acquire(poll_interval=POLL)
            length = TURN
        self._ends_at = time.monotonic() + length

    def give_way(self) -> None:
        if self._turn.is_locked:
            self._turn.release()
            self._ends_at = 0.0


@contextmanager
def spinning_cut_when_crowded() -> Iterator[None]:
    """For the thread that trains, on Linux, which tells how long a thread has waited for a core.

    GNU OpenMP fixes its spin count as it loads, but all but stops spinning while it has more threads than cores
    (see GOMP_SPINCOUNT in its manual). So idle threads are kept for as long as the cores are crowded.
    """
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

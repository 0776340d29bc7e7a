"""What a run changes in its process, for speed or through Lightning, and how each change is undone."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
MEBIBYTE = 1 << 20


@contextmanager
def settings_restored() -> Iterator[None]:
    """Lightning sets torch's flags and thread count, and several environment variables, and leaves them so."""
    environment, threads, benchmark = dict(os.environ), torch.get_num_threads(), torch.backends.cudnn.benchmark
    deterministic = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        if torch.get_num_threads() != threads:
            torch.set_num_threads(threads)
        if torch.are_deterministic_algorithms_enabled() != deterministic:
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
        torch.backends.cudnn.benchmark = benchmark


@contextmanager
def freed_memory_kept() -> Iterator[None]:
    """glibc hands each step's large buffers back to the system, and the next step faults them in again."""
    _set_allocator_thresholds(1024 * MEBIBYTE, 1024 * MEBIBYTE)
    try:
        yield
    finally:
        _set_allocator_thresholds(32 * MEBIBYTE, 64 * MEBIBYTE)  # where glibc's own end up, once large blocks are freed
        release_freed_memory()


def release_freed_memory() -> None:
    """Hand back what has been kept, which fragments as a run goes on."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _set_allocator_thresholds(own_mapping: int, trimming: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, own_mapping)
        mallopt(M_TRIM_THRESHOLD, trimming)

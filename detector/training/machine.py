"""Choices that depend on the machine: precision, loader workers and the allocator."""

import ctypes
import platform

import torch

from detector.core.parallel import core_count

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3


def device_type(accelerator: str) -> str:
    if accelerator in ("auto", "gpu"):
        found = torch.accelerator.current_accelerator(check_available=True)
        return found.type if found else "cpu"
    return accelerator


def best_precision(device: str) -> str:
    """Mixed precision only where the hardware has it: emulated bf16 is slower than fp32."""
    if device == "cuda" and torch.cuda.is_available():
        return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"
    return "bf16-mixed" if device == "cpu" and torch.cpu._is_avx512_bf16_supported() else "32-true"


def loader_workers(device: str, processes: int) -> int:
    """On a CPU the network needs every core, and loading is a small share of a step."""
    cores = core_count() // processes
    return cores // 8 if device == "cpu" else max(1, min(12, cores - 1))


def keep_freed_memory() -> None:
    """glibc hands each step's large buffers back to the system, and the next step faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 1 << 30)
        mallopt(M_TRIM_THRESHOLD, 1 << 30)


def release_freed_memory() -> None:
    """Hand back what `keep_freed_memory` has kept, which fragments as a run goes on."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)

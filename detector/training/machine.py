"""Choices that depend on the machine: precision and loader workers."""

import multiprocessing

import torch

from detector.core.parallel import core_count


def best_precision(device: str, will_fork: bool = False) -> str:
    """Mixed precision only where the hardware has it: emulated bf16 is slower than fp32."""
    if device != "cuda":
        return "bf16-mixed" if device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16") else "32-true"
    if will_fork and not torch.cuda.is_initialized():  # asking starts CUDA, after which a fork cannot use it
        with multiprocessing.get_context("fork").Pool(1) as pool:
            return pool.apply(best_precision, [device])
    return "bf16-mixed" if torch.cuda.is_bf16_supported(including_emulation=False) else "16-mixed"


def loader_workers(device: str, processes: int) -> int:
    """On a CPU the network needs every core, and loading is a small share of a step."""
    cores = core_count() // processes
    return cores // 8 if device == "cpu" else max(1, min(12, cores - 1))

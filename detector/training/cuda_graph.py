"""A whole training step as a CUDA graph: the forward pass, the criterion, the backward pass and the optimiser.

A small network's kernels finish sooner than Python can launch them, so the launches are recorded once for each
shape of batch, and replayed.
"""

import copy
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor, nn

from detector.training.data.batches import Batch

if TYPE_CHECKING:
    from detector.training.module import DetectorModule

WARM_UP_STEPS = 2  # the first makes the optimiser's state and the criterion's constants, and the second is watched
REPLAYABLE_PACKAGES = ("detector", "timm", "torch")  # other layers may do more in Python than launch kernels
GRADIENT_HOOKS = ("on_before_zero_grad", "on_before_backward", "on_after_backward", "on_before_optimizer_step")
STEP_METHODS = (
    "training_step",
    "stacked_losses",
    "losses",
    "forward",
    "backward",
    "optimizer_step",
    "optimizer_zero_grad",
    "configure_optimizers",
    "configure_gradient_clipping",
)


def can_capture(module: pl.LightningModule, own_class: type) -> bool:
    """Nothing may need to run between the parts of a step, as fp16's scaler and a subclass's code do."""
    trainer = module.trainer
    return (
        module.device.type == "cuda"
        and isinstance(trainer.strategy, SingleDeviceStrategy)
        and trainer.precision in ("32-true", "bf16-mixed")
        and trainer.accumulate_grad_batches == 1
        and not trainer.gradient_clip_val
        and not torch.is_anomaly_enabled()
        and all(_package(layer) in REPLAYABLE_PACKAGES for layer in module.modules() if layer is not module)
        and not any(is_overridden(name, module, own_class) for name in (*GRADIENT_HOOKS, *STEP_METHODS))
        and not any(
            is_overridden(name, callback, pl.Callback)
            for callback in trainer.callbacks  # type: ignore[attr-defined]
            for name in GRADIENT_HOOKS
        )
    )


def _package(layer: nn.Module) -> str:
    return type(layer).__module__.partition(".")[0]


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    batch: Batch
    names: Sequence[str]
    terms: Tensor


class CapturedStep:
    """Each call trains on its batch exactly once, whether it warms up, records or replays."""

    def __init__(self, module: "DetectorModule") -> None:
        self._module = module
        self._optimizer = module.trainer.optimizers[0]
        self._stream = torch.cuda.Stream(module.device)
        self._waits_for_gpu = False  # such a step cannot be recorded
        self._start_afresh()

    def __call__(self, batch: Batch) -> tuple[Sequence[str], Tensor]:
        """The names of the loss's terms, and their values."""
        rates = torch.tensor([group["lr"] for group in self._optimizer.param_groups], dtype=torch.float32)
        self._rates.copy_(rates.pin_memory(), non_blocking=True)
        shapes = tuple(each.shape for each in _tensors(batch))
        if shapes not in self._recordings:
            self._seen[canvas := batch.pixels.shape] += 1  # labels of another length need no warm-up of their own
            if self._seen[canvas] <= WARM_UP_STEPS or self._waits_for_gpu:
                return self._warm_up(batch, watched=self._seen[canvas] == WARM_UP_STEPS)
            self._recordings[shapes] = self._record(batch)
        graph, recorded, names, terms = self._recordings[shapes]
        for old, new in zip(_tensors(recorded), _tensors(batch), strict=True):
            old.copy_(new)
        graph.replay()
        return names, terms.clone()

    def forget_if_changed(self) -> None:
        """Between epochs, a callback may freeze a layer, replace a tensor or change a setting."""
        if self._recorded_state != self._state():
            self._start_afresh()

    def _start_afresh(self) -> None:
        self._recordings: dict[object, _Recording] = {}
        self._seen: Counter[object] = Counter()
        self._memory = torch.cuda.graph_pool_handle()  # shared, since no graph reads what another left there
        self._rates = torch.zeros(len(self._optimizer.param_groups), device=self._module.device)
        self._recorded_state = self._state()

    def _state(self) -> object:
        """What a recording takes for granted."""
        module = self._module
        layers = [_numbers(vars(layer)) for layer in module.modules() if layer is not module]
        tensors = [(each.data_ptr(), each.requires_grad) for each in (*module.parameters(), *module.buffers())]
        return layers, tensors, [_numbers(group | {"lr": None}) for group in self._optimizer.param_groups]

    def _warm_up(self, batch: Batch, watched: bool) -> tuple[Sequence[str], Tensor]:
        """On the stream that will be recorded, as CUDA asks."""
        callers_stream = torch.cuda.current_stream()
        self._stream.wait_stream(callers_stream)
        with torch.cuda.stream(self._stream), _synchronisations(watched) as found:
            names, terms = self._step(batch)
        callers_stream.wait_stream(self._stream)
        self._waits_for_gpu |= any("called a synchronizing" in str(each.message) for each in found)
        return names, terms.clone()

    def _record(self, batch: Batch) -> _Recording:
        graph, kept = torch.cuda.CUDAGraph(), copy.deepcopy(batch)
        self._optimizer.zero_grad()
        # "thread_local" lets the loader's thread go on pinning memory.
        with torch.cuda.graph(graph, self._memory, self._stream, capture_error_mode="thread_local"):
            names, terms = self._step(kept)
        return _Recording(graph, kept, names, terms)

    def _step(self, batch: Batch) -> tuple[Sequence[str], Tensor]:
        names, terms = self._module.stacked_losses(batch)
        with torch.autocast("cuda", enabled=False), self._rates_on_the_gpu():
            terms.sum().backward()
            self._optimizer.step()
            self._optimizer.zero_grad()
        return names, terms.detach()

    @contextmanager
    def _rates_on_the_gpu(self) -> Iterator[None]:
        """A number would be recorded as a constant. Schedulers, loggers and checkpoints still see numbers."""
        groups = self._optimizer.param_groups
        usual = [dict(group) for group in groups]
        for group, rate in zip(groups, self._rates, strict=True):
            group.update(lr=rate, capturable=True)
        try:
            yield
        finally:
            for group, values in zip(groups, usual, strict=True):
                group.clear()
                group.update(values)


def _tensors(parts: object) -> Iterator[Tensor]:
    if isinstance(parts, Tensor):
        yield parts
    elif isinstance(parts, tuple | list):
        for part in parts:
            yield from _tensors(part)


def _numbers(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if isinstance(value, int | float | tuple)}


@contextmanager
def _synchronisations(watched: bool) -> Iterator[list[warnings.WarningMessage]]:
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as found:
        torch.cuda.set_sync_debug_mode("warn" if watched else mode)
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode(mode)

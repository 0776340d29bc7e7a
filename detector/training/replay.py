"""The forward and backward passes as CUDA graphs.

A small network's kernels finish sooner than Python can launch them. Every batch has one shape, so the launches
are recorded once and replayed.
"""

import pytorch_lightning as pl
import torch
from pytorch_lightning.strategies import SingleDeviceStrategy
from torch import Tensor, nn

from detector.core.card import Size
from detector.models.arrays import as_input
from detector.models.network import Network
from detector.models.torch_backend import Forward
from detector.models.tracing import trace


def can_replay(network: Network, size: Size, trainer: pl.Trainer) -> bool:
    """A replay overwrites the last one's gradients, and gives DDP none to exchange until all are done."""
    on_one_gpu = trainer.strategy.root_device.type == "cuda" and isinstance(trainer.strategy, SingleDeviceStrategy)
    return on_one_gpu and trainer.accumulate_grad_batches == 1 and trace(network, size).is_plain


def recorded(network: Network, canvases: Tensor, trainer: pl.Trainer) -> Forward:
    """The training network for batches of this shape. The network itself is left as it was."""
    statistics = [buffer.clone() for buffer in network.buffers()]
    with trainer.precision_plugin.forward_context():
        torch.set_autocast_cache_enabled(False)
        images = as_input(canvases, trainer.strategy.root_device)
        replay = torch.cuda.make_graphed_callables(nn.Sequential(network), (images,), allow_unused_input=True)
    for buffer, saved in zip(network.buffers(), statistics, strict=True):  # recording runs the network
        buffer.copy_(saved)
    return replay.forward  # type: ignore[union-attr]  # as a module, it would be saved in checkpoints

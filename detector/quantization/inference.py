"""The back end that runs a network: with ranges, as its int8 file will; without, in float."""

import torch

from detector.core.card import ModelCard, Size
from detector.models.checkpoint import Checkpoint, Ranges
from detector.models.compiled_backend import CompiledBackend
from detector.models.network import Network
from detector.models.torch_backend import TorchBackend, best_device, fast_forward
from detector.models.tracing import trace
from detector.quantization.simulation import simulate
from detector.runtime.backends.base import Backend
from detector.runtime.predictor import Predictor


def torch_backend(network: Network, size: Size, ranges: Ranges | None) -> Backend:
    forward = simulate(network, size, ranges) if ranges else fast_forward(network, size)
    return TorchBackend(forward, next(network.parameters()).device, size)


def fastest_backend(network: Network, size: Size, ranges: Ranges | None) -> Backend:
    if not ranges and next(network.parameters()).is_cpu and (graph := trace(network, size)).is_plain:
        return CompiledBackend(graph, torch.get_num_threads())
    return torch_backend(network, size, ranges)


def checkpoint_predictor(checkpoint: Checkpoint, card: ModelCard | None = None) -> Predictor:
    card, network = card or checkpoint.card, checkpoint.network().to(best_device())
    return Predictor(fastest_backend(network, card.image_size, checkpoint.description.ranges), card)


def reference_predictor(checkpoint: Checkpoint, card: ModelCard) -> Predictor:
    """By torch on the CPU, so that parity shares no runtime with the file that it checks."""
    return Predictor(torch_backend(checkpoint.network(), card.image_size, checkpoint.description.ranges), card)

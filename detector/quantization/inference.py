"""The back end that runs a network: with ranges, as its int8 file will; without, in float."""

from torch import nn

from detector.core.card import ModelCard, Size
from detector.graph.fusion import fused
from detector.models.checkpoint import Checkpoint, Ranges
from detector.models.torch_backend import TorchBackend, best_device
from detector.quantization.simulation import simulate
from detector.runtime.backends.base import Backend
from detector.runtime.predictor import Predictor


def network_backend(network: nn.Module, size: Size, ranges: Ranges | None = None) -> Backend:
    """On the network's own device. The network is left as it is."""
    forward = simulate(network, size, ranges) if ranges else fused(network, size)
    return TorchBackend(forward, next(network.parameters()).device, size)


def checkpoint_predictor(checkpoint: Checkpoint, card: ModelCard | None = None) -> Predictor:
    card, network = card or checkpoint.card, checkpoint.network().to(best_device())
    return Predictor(network_backend(network, card.image_size, checkpoint.description.ranges), card)

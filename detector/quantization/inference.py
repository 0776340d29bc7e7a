"""The back end that runs a network: with ranges, as its int8 file will; without, in float."""

from detector.core.card import ModelCard, Size
from detector.models.checkpoint import Checkpoint, Ranges
from detector.models.network import Network
from detector.models.torch_backend import TorchBackend, best_device, fast_forward
from detector.quantization.simulation import simulate
from detector.runtime.backends.base import Backend
from detector.runtime.predictor import Predictor


def network_backend(network: Network, size: Size, ranges: Ranges | None = None) -> Backend:
    forward = simulate(network, size, ranges) if ranges else fast_forward(network, size)
    return TorchBackend(forward, next(network.parameters()).device, size)


fastest_backend = network_backend


def checkpoint_predictor(checkpoint: Checkpoint, card: ModelCard | None = None) -> Predictor:
    card, network = card or checkpoint.card, checkpoint.network().to(best_device())
    return Predictor(network_backend(network, card.image_size, checkpoint.description.ranges), card)


def reference_predictor(checkpoint: Checkpoint, card: ModelCard) -> Predictor:
    """By torch on the CPU, so that parity shares no runtime with the file that it checks."""
    return Predictor(network_backend(checkpoint.network(), card.image_size, checkpoint.description.ranges), card)

"""Freezing a backbone's early layers, whose large maps cost most and whose features transfer best."""

import torch
from torch import Tensor, nn

from detector.models.network import Network

PROBE_SIDE = 128


def early_layers(network: Network, stride: int) -> list[nn.Module]:
    """The backbone's layers with weights that run before its maps first get coarser than the stride."""
    layers: list[nn.Module] = []
    strides = [0]

    def note(layer: nn.Module, _: object, output: Tensor) -> None:
        side = min(output.shape[1:3] if isinstance(layer, nn.LayerNorm | nn.Linear) else output.shape[2:], default=1)
        if side > 1:  # a squeeze-and-excite layer's 1×1 map tells nothing of the stride
            strides.append(max(strides[-1], round(PROBE_SIDE / side)))
        if strides[-1] <= stride:
            layers.append(layer)

    weighted = [layer for layer in network.backbone.modules() if list(layer.parameters(recurse=False))]
    hooks = [layer.register_forward_hook(note) for layer in weighted]
    with torch.no_grad():
        network.backbone.eval()(torch.zeros(1, 3, PROBE_SIDE, PROBE_SIDE))
    for hook in hooks:
        hook.remove()
    return layers


def freeze(network: Network, stride: int) -> None:
    """Leaves the network in training mode, except that a frozen BatchNorm keeps its statistics too."""
    frozen = early_layers(network, stride) if stride else []
    network.train()
    for layer in frozen:
        layer.requires_grad_(False).eval()

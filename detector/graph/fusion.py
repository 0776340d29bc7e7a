"""A module for prediction, whose convolutions do their BatchNorms' work."""

import copy
from collections import Counter

import torch
from torch import nn

from detector.core.card import Size
from detector.graph import folding
from detector.graph.operators import Convolution
from detector.graph.steps import UnsupportedError, layer_of
from detector.graph.tracing import trace

FUSIBLE = ("BatchNorm2d", "BatchNormAct2d")  # the second is timm's, which goes on to run its children in order


@torch.no_grad()
def fused(network: nn.Module, size: Size) -> nn.Module:
    """A copy in evaluation mode. A trace finds the pairs, so a network that cannot be traced stays as it is."""
    network = copy.deepcopy(network).eval()
    try:
        steps = {name: step for name, step in trace(network, size).steps.items() if isinstance(step, Convolution)}
    except UnsupportedError:
        return network
    convolutions = {layer.weight: layer for layer in network.modules() if isinstance(layer, nn.Conv2d)}
    uses = Counter(key for name, step in steps.items() for key in (layer_of(name), step.weight))
    for name, step in steps.items():
        norm, convolution = network.get_submodule(layer_of(name)), convolutions.get(step.weight)
        if convolution and type(norm).__name__ in FUSIBLE and uses[step.weight] == uses[layer_of(name)] == 1:
            convolution.weight, convolution.bias = map(nn.Parameter, folding.folded_weights(step))
            network.set_submodule(layer_of(name), nn.Sequential(*norm.children()))
    return network

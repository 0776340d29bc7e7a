"""Giving a part's layers the channels that pruning left them."""

from collections.abc import Collection

from torch import nn

from detector.core.errors import InputError
from detector.models.architecture import Architecture


def resize(part: nn.Module, role: str, architecture: Architecture, keeps_outputs: Collection[nn.Module] = ()) -> bool:
    """Returns whether the architecture names any of the part's layers. Their weights are still to be loaded."""
    for name, _ in list(part.named_modules(prefix=role)):
        if name in architecture.skipped:
            part.set_submodule(name.removeprefix(f"{role}."), nn.Identity())
    layers = dict(part.named_modules(prefix=role))
    named = {name: each for name, each in architecture.channels.items() if name.startswith(f"{role}.")}
    for name, (inputs, outputs) in named.items():
        layer = layers.get(name)
        if isinstance(layer, nn.BatchNorm2d):
            layer.num_features = outputs
            for key, tensor in layer.state_dict(keep_vars=True).items():
                getattr(layer, key).data = tensor.new_ones(outputs) if tensor.ndim else tensor
        elif isinstance(layer, nn.Conv2d):
            _resize_convolution(layer, inputs, layer.out_channels if layer in keeps_outputs else outputs)
        else:
            raise InputError(f"The architecture gives channels for {name}, which is no convolution or BatchNorm.")
    return bool(named)


def _resize_convolution(layer: nn.Conv2d, inputs: int, outputs: int) -> None:
    """An output that stays keeps its first bias, which for a head's is its prior."""
    if 1 < layer.groups == layer.in_channels:
        layer.groups = inputs
    shape = outputs, inputs // layer.groups, *layer.kernel_size
    if shape != layer.weight.shape:
        layer.weight = nn.Parameter(layer.weight.new_empty(shape).normal_(std=0.01))
    if layer.bias is not None and outputs != layer.out_channels:
        layer.bias = nn.Parameter(layer.bias.new_zeros(outputs))
    layer.in_channels, layer.out_channels = inputs, outputs

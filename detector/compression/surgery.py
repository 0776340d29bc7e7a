"""A network's layers as pruning sees and changes them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from detector.compression.costs import Shape
from detector.compression.groups import Group, is_depthwise
from detector.compression.sensitivity import Sensitivity
from detector.core.card import ModelCard, Size
from detector.models.network import Network
from detector.models.split_stages import AttentionBlock


@torch.no_grad()
def convolution_shapes(network: Network, size: Size) -> dict[str, Shape]:
    """In the order that they run."""
    shapes = {}

    def note(name: str, layer: nn.Conv2d, _: object, output: Tensor) -> None:
        channels = layer.in_channels, layer.out_channels
        shapes[name] = Shape(*channels, layer.kernel_size, layer.stride, is_depthwise(layer), tuple(output.shape[2:]))

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, nn.Conv2d):
                hooks.enter_context(layer.register_forward_hook(partial(note, name)))
        network.eval()(torch.zeros(1, 3, *size))
    return shapes


@torch.no_grad()
def with_channels(
    network: Network, card: ModelCard, kept: Mapping[Group, Tensor], sensitivities: Mapping[str, Sensitivity]
) -> Network:
    """A copy with only these channels of each group, in which they stand in for the others where they can."""
    state, layers = network.state_dict(), dict(network.named_modules())
    for name, sensitivity in sensitivities.items():
        old = state[f"{name}.weight"]
        state[f"{name}.weight"] = new = torch.einsum("oihw,ij->ojhw", old, sensitivity.stand_ins.float())
        if f"{name}.bias" in state:  # a BatchNorm finds the new mean by itself
            state[f"{name}.bias"] = state[f"{name}.bias"] + (old - new).sum((2, 3)) @ sensitivity.mean.float()

    for axis, side in enumerate(("writers", "readers")):
        gone: dict[str, list[Tensor]] = {}
        for group, staying in kept.items():
            for name, places in getattr(group, side).items():
                gone.setdefault(name, []).append(_without(places, staying, 0).flatten())
        for name, places in gone.items():
            for key, tensor in layers[name].state_dict(prefix=f"{name}.").items():
                if tensor.ndim > axis:
                    state[key] = _without(state[key], torch.cat(places), axis)

    channels = {}
    for name, layer in layers.items():
        if isinstance(layer, nn.Conv2d):
            outputs, inputs = state[f"{name}.weight"].shape[:2]
            channels[name] = outputs if is_depthwise(layer) else inputs * layer.groups, outputs
        elif isinstance(layer, nn.BatchNorm2d):
            channels[name] = (len(state[f"{name}.running_mean"]),) * 2
    with torch.random.fork_rng(devices=[]):  # its first weights are drawn at random
        pruned = Network(replace(network.architecture, channels=channels), card)
    pruned.load_state_dict(state)
    return pruned


def skip_attention(network: Network) -> None:
    """Its matrix products are slow in int8 however few channels are left, and a fine-tuned model hardly misses it."""
    names = tuple(name for name, block in network.named_modules() if isinstance(block, AttentionBlock))
    for name in names:
        network.set_submodule(name, nn.Identity())
    network.architecture = replace(network.architecture, skipped=network.architecture.skipped + names)


def _without(values: Tensor, indices: Tensor, axis: int) -> Tensor:
    places = torch.arange(values.shape[axis])
    return values.index_select(axis, places[~torch.isin(places, indices)])

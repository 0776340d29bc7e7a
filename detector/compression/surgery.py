"""Changing a network's layers: fewer channels, a smaller first kernel, and BatchNorm statistics that fit."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from detector.compression.costs import Shape
from detector.compression.groups import Group, is_depthwise
from detector.compression.sensitivity import Sensitivity
from detector.core.card import ModelCard, Size
from detector.models.network import Network
from detector.models.resizing import trim_kernel
from detector.models.split_stages import AttentionBlock

WIDEST_STEM = 4  # taps on a side
STEM_CELLS = 50_000  # to fit the trimmed kernel on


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
        network.eval()(torch.zeros(1, 3, *size, device=next(network.parameters()).device))
    return shapes


@torch.no_grad()
def with_channels(
    network: Network, card: ModelCard, kept: Mapping[Group, Tensor], sensitivities: Mapping[str, Sensitivity]
) -> Network:
    """A copy with only these channels of each group, in which they stand in for the others where they can."""
    state, layers = {name: each.cpu() for name, each in network.state_dict().items()}, dict(network.named_modules())
    for name, sensitivity in sensitivities.items():
        old = state[f"{name}.weight"]
        state[f"{name}.weight"] = new = torch.einsum("oihw,ij->ojhw", old, sensitivity.stand_ins.float())
        if f"{name}.bias" in state:  # a BatchNorm finds the new mean by itself
            state[f"{name}.bias"] = state[f"{name}.bias"] + (old - new).sum((2, 3)) @ sensitivity.mean.float()

    for axis, side in enumerate(("writers", "readers")):
        gone: dict[str, list[Tensor]] = {}
        for group, channels in kept.items():
            for name, places in getattr(group, side).items():
                gone.setdefault(name, []).append(_without(places, channels, 0).flatten())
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
    pruned = Network(replace(network.architecture, channels=channels), card)
    pruned.load_state_dict(state)
    return pruned.to(next(network.parameters()).device)


def skip_attention(network: Network) -> None:
    """Its matrix products are slow in int8 however few channels are left, and a fine-tuned model hardly misses it."""
    names = tuple(name for name, block in network.named_modules() if isinstance(block, AttentionBlock))
    for name in names:
        network.set_submodule(name, nn.Identity())
    network.architecture = replace(network.architecture, skipped=network.architecture.skipped + names)


@torch.no_grad()
def trim_stem(network: Network, name: str, images: Tensor) -> None:
    """Refit the first convolution with a narrower kernel, if it has a wide one.

    Its three input channels fill little of a kernel's tile, so it is slow, and removing channels does not help. Since
    neighbouring pixels are alike, the middle of the kernel can do nearly all of its work.
    """
    stem = network.get_submodule(name)
    assert isinstance(stem, nn.Conv2d)
    old_side, padding = stem.kernel_size[0], stem.padding[0]
    side = WIDEST_STEM - old_side % 2
    if old_side <= side or stem.kernel_size[1] != old_side or stem.dilation != (1, 1) or padding != (old_side - 1) // 2:
        return
    seen: list[Tensor] = []
    with stem.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
        network.eval()(images)
    step = max(1, round((images[:, 0].numel() / STEM_CELLS) ** 0.5))
    patches = functional.unfold(seen[0], old_side, stride=step).mT.flatten(0, 1).double()
    rim = (old_side - side) // 2
    middles = patches.unflatten(1, (-1, old_side, old_side))[..., rim:-rim, rim:-rim].flatten(1)
    wanted = patches @ stem.weight.flatten(1).T.double()
    trim_kernel(stem, side)
    middles, own = middles - middles.mean(0), stem.weight.flatten(1).T.double()
    products = middles.T @ middles
    products += 1e-4 * products.diagonal().mean().clamp(min=1e-12) * torch.eye(len(products), device=products.device)
    fitted = own + torch.linalg.solve(products, middles.T @ (wanted - middles @ own))
    stem.weight.copy_(fitted.T.reshape(stem.weight.shape))
    network.architecture = replace(network.architecture, kernels=network.architecture.kernels | {name: side})


def _without(values: Tensor, indices: Tensor, axis: int) -> Tensor:
    places = torch.arange(values.shape[axis])
    return values.index_select(axis, places[~torch.isin(places, indices)])

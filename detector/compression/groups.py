"""Which channels can only be removed together, as torch-pruning finds them."""

import copy
import warnings
from collections import defaultdict
from dataclasses import dataclass

import torch
import torch_pruning
from torch import Tensor, nn
from torch_pruning.ops import OPTYPE

from detector.models.network import PROBE_SIDE, Network

Pairs = set[tuple[int, int]]  # a channel of the group, and its place in a layer

# Channels pass through these in order. A split or a reshape fixes their number.
FOLLOWED = (OPTYPE.CONV, OPTYPE.DEPTHWISE_CONV, OPTYPE.BN, OPTYPE.CONCAT, OPTYPE.ELEMENTWISE)


@dataclass(frozen=True, eq=False)
class Group:
    """The channels of one result, and of all that are added to it. Layers go by their names in the network."""

    size: int
    writers: dict[str, Tensor]  # (size, copies): each channel's places among the layer's outputs
    readers: dict[str, Tensor]  # and among the inputs of each convolution that mixes channels


def channel_groups(network: Network) -> list[Group]:
    """Every group that may lose channels. The network is left in evaluation mode."""
    graph, names = _dependencies(network), {layer: name for name, layer in network.named_modules()}
    outputs, groups, seen = {names[layer] for layer in network.head.output_rates()}, [], set[str]()
    for root, name in names.items():
        if not isinstance(root, nn.Conv2d) or root.groups > 1 or name in seen or root not in graph.module2node:
            continue
        size = root.out_channels
        found = graph.get_pruning_group(root, torch_pruning.prune_conv_out_channels, range(size)).items
        writers, readers = defaultdict[str, Pairs](set), defaultdict[str, Pairs](set)
        for item in found:
            if isinstance(layer := item.dep.target.module, nn.Conv2d | nn.BatchNorm2d):
                mixes = not is_depthwise(layer) and not graph.is_out_channel_pruning_fn(item.dep.handler)
                (readers if mixes else writers)[names[layer]] |= {*zip(item.root_idxs, item.idxs, strict=True)}
        seen |= writers.keys()
        is_whole = all(len(pairs) % size == 0 for pairs in (*writers.values(), *readers.values()))
        is_free = all(_is_followed(item.dep.target) for item in found) and outputs.isdisjoint(writers)
        if readers and is_whole and is_free:
            groups.append(Group(size, _tables(writers, size), _tables(readers, size)))
    return groups


def _dependencies(network: Network) -> torch_pruning.DependencyGraph:
    def forward(_: nn.Module, images: Tensor) -> list[Tensor]:
        """A head may have layers that only run in training. The copy keeps its BatchNorm statistics as they are."""
        state = copy.deepcopy(dict(network.head.named_buffers()))
        maps = torch.func.functional_call(network.head.train(), state, (network.neck(network.backbone(images)),))
        network.eval()
        return list(maps.values())

    with warnings.catch_warnings(), torch.enable_grad():
        warnings.filterwarnings("ignore", "Unwrapped parameters detected")  # their groups are left whole
        images = torch.zeros(2, 3, PROBE_SIDE, PROBE_SIDE)
        return torch_pruning.DependencyGraph().build_dependency(network.eval().requires_grad_(), images, forward)


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and 1 < layer.groups == layer.in_channels == layer.out_channels


def _is_followed(node: torch_pruning.dependency.Node) -> bool:
    layer = node.module
    is_grouped = isinstance(layer, nn.Conv2d) and layer.groups > 1 and not is_depthwise(layer)
    return node.type in FOLLOWED and not is_grouped


def _tables(pairs: dict[str, Pairs], size: int) -> dict[str, Tensor]:
    return {name: torch.tensor(sorted(each))[:, 1].view(size, -1) for name, each in pairs.items()}

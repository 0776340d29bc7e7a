"""Choosing int8 ranges on the user's images, for the least change in the detections."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detector.coding.coder import Coder
from detector.coding.decoding import decode_all
from detector.core.card import ModelCard
from detector.core.console import track
from detector.core.images import read_image
from detector.core.placement import Placement
from detector.graph.folding import fold_batch_norms
from detector.graph.operators import Convolution
from detector.graph.steps import Graph, Operator, layer_of
from detector.graph.tracing import trace
from detector.models.arrays import TorchOps, as_input
from detector.models.checkpoint import Ranges
from detector.models.heads.head import Maps
from detector.models.network import Network
from detector.quantization.equalization import ChannelStatistics, channel_ranges, equalized, silu_inputs, silu_limits
from detector.quantization.histogram import Histogram
from detector.quantization.ranges import WEIGHT_LEVELS, affine, fixed_ranges, only_copies, range_groups, weight_levels
from detector.quantization.rounding import PatchMoments, round_weights
from detector.runtime.postprocessing.tiling import tile_windows
from detector.runtime.predictor import read_frame

IMAGES = 32
CHANNEL_IMAGES = 6  # of those, for a first look at each channel
MOST_VALUES = 100_000  # of one tensor from one image; larger ones are sampled
BOX_IMPORTANCE = 3.0  # a box side moving by its length over this counts as much as its score going from 1 to 0
BOX_HEADROOM = 1.1  # for objects larger than calibration saw


@dataclass(frozen=True)
class Calibration:
    ranges: Ranges
    shares: dict[str, float]  # each layer's estimated share of the damage, largest first


def calibrate(
    network: Network, card: ModelCard, paths: Sequence[Path], count: int = IMAGES, levels: int = WEIGHT_LEVELS
) -> Calibration:
    """Also rounds the network's weights, in place, to that many levels on each side of zero."""
    graph, chosen = trace(network, card.image_size), evenly(paths, count)
    by_channel = _equalize(graph, network.coder, canvases(evenly(chosen, CHANNEL_IMAGES), card))
    graph = equalized(graph, by_channel)
    groups, images = range_groups(graph), track(canvases(chosen, card), "Calibrating", len(chosen))
    histograms, moments = _observe(graph, network.coder, groups, images)
    for name, step in graph.steps.items():
        if isinstance(step, Convolution):
            round_weights(step, moments[name], weight_levels(step, levels))

    quantities = {graph.outputs[name]: quantity for name, (_, quantity) in network.coder.maps.items()}
    before_silu = silu_limits(graph, by_channel)
    ranges, damage = fixed_ranges(graph) | by_channel, Counter[str]()
    for group in groups:
        observed = {name: histograms[name] for name in group if name in histograms}
        held = {quantities[name] for name in group if name in quantities}  # several, if maps are cut from one result
        quantity = next(iter(held)) if len(held) == 1 else None
        limits = quantity.limits if quantity else before_silu.get(group[0]) if len(group) == 1 else None
        low, high = sum(observed.values(), Histogram()).best_range(limits)
        if quantity and quantity.is_score and limits:  # never narrowed: the next image may hold a surer object
            low, high = limits
        elif held:
            low, high = BOX_HEADROOM * low, BOX_HEADROOM * high
        scale, zero_point = affine(low, high)
        ranges |= dict.fromkeys(group, ((-128 - zero_point) * scale, (127 - zero_point) * scale))
        for name, histogram in observed.items():
            layer = layer_of(name).removesuffix(".act").removesuffix(".bn")
            damage[layer] += histogram.errors(np.array([low]), np.array([high]), limits).item()
    return Calibration(ranges, {layer: error / (damage.total() or 1) for layer, error in damage.most_common()})


def evenly(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` items, taken evenly, since neighbouring files tend to be alike."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def canvases(paths: Sequence[Path], card: ModelCard) -> Iterator[np.ndarray]:
    """Each image as the network will get it. A tiled model gets each of its tiles and the whole view in turn."""
    for index, path in enumerate(paths):
        if card.tile_scale:
            pixels = read_image(path, card.pixel_range)
            windows = [*tile_windows(pixels.shape[:2], card.image_size, card.tile_scale), (0, 0, None, None)]
            left, top, right, bottom = windows[index % len(windows)]
            pixels = pixels[top:bottom, left:right]
            yield Placement.fit(pixels.shape[:2], card.image_size, "letterbox").paint(pixels)
        else:
            frame = read_frame(path, card)
            yield Placement.fit(frame.size, card.image_size, card.resize).paint(frame.pixels)


def _equalize(graph: Graph, coder: Coder, images: Iterable[np.ndarray]) -> Ranges:
    statistics = {name: ChannelStatistics() for name in silu_inputs(graph)}
    if statistics:
        _backpropagate(graph, coder, images, {name: each.add for name, each in statistics.items()})
    return channel_ranges(graph, statistics)


def _observe(
    graph: Graph, coder: Coder, groups: list[list[str]], images: Iterable[np.ndarray]
) -> tuple[dict[str, Histogram], dict[str, PatchMoments]]:
    histograms = {name: Histogram() for group in groups for name in group if not only_copies(graph, name)}
    moments = {name: PatchMoments() for name, step in graph.steps.items() if isinstance(step, Convolution)}

    def note(histogram: Histogram, values: Tensor, gradient: Tensor) -> None:
        values, gradient = (each.movedim(1, -1).reshape(-1) for each in (values, gradient))
        step = _coprime_step(len(values))
        histogram.add(values[::step], gradient[::step].square() * step)

    _backpropagate(graph, coder, images, {name: partial(note, each) for name, each in histograms.items()}, moments)
    return histograms, moments


@torch.enable_grad()
def _backpropagate(
    graph: Graph,
    coder: Coder,
    images: Iterable[np.ndarray],
    watchers: dict[str, Callable[[Tensor, Tensor], None]],
    moments: dict[str, PatchMoments] | None = None,
) -> None:
    """Show each watcher its step's values, and their gradient for a random mix of the detections.

    A value's importance is the square of that gradient: its Fisher information.
    """
    graph, generator = fold_batch_norms(graph), torch.Generator().manual_seed(0)

    def execute(name: str, step: Operator) -> Tensor:
        result = step.in_torch(torch)
        if moments and isinstance(step, Convolution):
            moments[name].add(step, generator)
        if name in watchers:
            result.register_hook(partial(watchers[name], result.detach()))
        return result

    for canvas in images:
        _random_mix(coder, graph.run(as_input(canvas[None]).requires_grad_(), execute), generator).backward()


def _coprime_step(length: int) -> int:
    """A sampling step that visits every channel."""
    step = -(-length // MOST_VALUES)
    while np.gcd(step, length) != 1:
        step += 1
    return step


def _random_mix(coder: Coder, maps: Maps, generator: torch.Generator) -> Tensor:
    total = torch.zeros(())
    for boxes, values in decode_all(coder, TorchOps(), {name: each.permute(0, 2, 3, 1) for name, each in maps.items()}):
        scores = coder.scores(values)
        # The square root gives weak detections, which mAP also ranks, a voice.
        total = total + ((scores + 1e-4).sqrt() * torch.randn(scores.shape, generator=generator)).sum()
        lengths = (boxes[..., 2:] - boxes[..., :2]).detach().clamp(min=4).repeat(1, 1, 1, 2)
        weights = BOX_IMPORTANCE * scores.detach().amax(dim=-1, keepdim=True) / lengths
        total = total + (boxes * weights * torch.randn(boxes.shape, generator=generator)).sum()
    return total

"""Choosing int8 ranges on the user's images, for the least change in the detections."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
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
from detector.models import tracing
from detector.models.arrays import TorchOps, as_input
from detector.models.checkpoint import Ranges
from detector.models.graph import Graph, Step
from detector.models.heads.head import Maps
from detector.models.network import Network
from detector.quantization.histogram import Histogram
from detector.quantization.layout import MOVES, affine, fixed_ranges, integer_graph, range_groups
from detector.quantization.simulation import execute_rounded
from detector.runtime.predictor import read_frame
from detector.runtime.tiling import tile_windows

IMAGES = 64
BIAS_PIXELS = 16 * 320 * 320  # bias correction holds this much input at once, however many images there are
MOST_VALUES = 100_000  # of one tensor from one image; larger ones are sampled
BOX_IMPORTANCE = 3.0  # a box side moving by its length over this counts as much as its score going from 1 to 0
BOX_HEADROOM = 1.1  # for objects larger than calibration saw


@dataclass(frozen=True)
class Calibration:
    ranges: Ranges
    shares: dict[str, float]  # each layer's estimated share of the damage, largest first


def calibrate(network: Network, card: ModelCard, paths: Sequence[Path], count: int = IMAGES) -> Calibration:
    """Also corrects the network's biases, in place, for the mean error that rounding leaves."""
    graph = integer_graph(tracing.trace(network, card.image_size))
    chosen = spread(paths, count)
    groups = range_groups(graph)
    histograms = _observe(
        tracing.fold(graph), network.coder, groups, track(canvases(chosen, card), "Calibrating", len(chosen))
    )

    quantities = {graph.outputs[name]: quantity for name, (_, quantity) in network.coder.maps.items()}
    ranges, damage = fixed_ranges(graph), defaultdict[str, float](float)
    for group in groups:
        quantity = quantities.get(group[-1])
        limits = quantity.limits if quantity else None
        low, high = sum((histograms[name] for name in group if name in histograms), Histogram()).best_range(limits)
        if quantity:  # a score's range is never narrowed: the next image may hold a surer object
            low, high = limits if quantity.is_score and limits else (BOX_HEADROOM * low, BOX_HEADROOM * high)
        scale, zero_point = affine(low, high)
        ranges |= dict.fromkeys(group, ((-128 - zero_point) * scale, (127 - zero_point) * scale))
        for name in set(group) & set(histograms):
            damage[name.partition(":")[0].removesuffix(".act").removesuffix(".bn")] += (
                histograms[name].errors(np.array([low]), np.array([high]), limits).item()
            )

    batch_size = max(2, BIAS_PIXELS // (card.image_size[0] * card.image_size[1]))
    _correct_biases(graph, ranges, as_input(np.stack(list(canvases(spread(chosen, batch_size), card)))))
    total = sum(damage.values()) or 1.0
    return Calibration(
        ranges,
        {layer: damage[layer] / total for layer in sorted(damage, key=lambda name: (-damage[name], name))},
    )


def spread(items: Sequence[Any], count: int) -> list[Any]:
    """At most `count` items, taken evenly, since neighbouring files tend to be alike."""
    return [items[index] for index in np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(int)]


def canvases(paths: Sequence[Path], card: ModelCard) -> Iterator[np.ndarray]:
    """Each image as the network will get it. A tiled model gets each of its tiles and the whole view in turn."""
    for index, path in enumerate(paths):
        if card.tile_scale:
            pixels = read_image(path)
            windows = [*tile_windows(pixels.shape[:2], card.image_size, card.tile_scale), (0, 0, None, None)]
            left, top, right, bottom = windows[index % len(windows)]
            pixels = pixels[top:bottom, left:right]
            yield Placement.fit(pixels.shape[:2], card.image_size, "letterbox").paint(pixels)
        else:
            frame = read_frame(path, card)
            yield Placement.fit(frame.size, card.image_size, card.resize).paint(frame.pixels)


def _observe(graph: Graph, coder: Coder, groups: list[list[str]], images: Iterator[np.ndarray]) -> dict[str, Histogram]:
    """A value's importance is its squared gradient for a random mix of the detections: its Fisher information."""
    free = {name for group in groups for name in group}
    histograms = {step.name: Histogram() for step in graph.steps if step.name in free and step.kind not in MOVES}
    generator = torch.Generator().manual_seed(0)

    def note(name: str, values: Tensor, gradient: Tensor) -> None:
        values, gradient = (each.permute(0, 2, 3, 1).reshape(-1) for each in (values, gradient))
        step = _coprime_step(len(values))
        histograms[name].add(values[::step], gradient[::step].square() * step)

    def execute(step: Step, arguments: dict[str, Any]) -> Tensor:
        result = tracing.execute(step, arguments)
        if step.name in histograms:
            result.register_hook(partial(note, step.name, result.detach()))
        return result

    with torch.enable_grad():
        for canvas in images:
            _random_mix(coder, graph.run(as_input(canvas[None]).requires_grad_(), execute), generator).backward()
    return histograms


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


@torch.no_grad()
def _correct_biases(graph: Graph, ranges: Ranges, images: Tensor) -> None:
    """Layer by layer, shift each channel so that its mean is what it was in float."""
    means = {}

    def record(step: Step, arguments: dict[str, Any]) -> Tensor:
        result = tracing.execute(step, arguments)
        if step.kind == "conv2d":
            means[step.name] = result.mean(dim=(0, 2, 3))
        return result

    def correct(step: Step, result: Tensor) -> Tensor:
        bias = (step.norm or step.arguments)["bias"]
        if bias is None or step.name in graph.outputs.values():  # a map's mean is its background's, which is of no use
            return result
        error = means[step.name] - result.mean(dim=(0, 2, 3))
        bias += error
        return result.add_(error[:, None, None])

    graph.run(images, record)
    graph.run(images, partial(execute_rounded, ranges=ranges, adjust=correct))

"""A change of scale for the scores' logits, folded into the output layers, so that no runtime needs to know of it."""

from dataclasses import replace

from detector.coding import build_coder
from detector.models.checkpoint import Checkpoint, ScoreScaling


def with_scaling(checkpoint: Checkpoint, scaling: ScoreScaling) -> Checkpoint:
    """In place of the scaling that it has. With an empty one, the weights are those that training arrived at."""
    old, weights = checkpoint.description.score_scaling, dict(checkpoint.weights)
    if scaling == old:
        return checkpoint
    for name, (_, quantity) in build_coder(checkpoint.card).maps.items():
        if quantity.name in old.keys() | scaling.keys():
            (old_slope, old_offset), (slope, offset) = (each.get(quantity.name, (1, 0)) for each in (old, scaling))
            weight, bias = _output_layer(checkpoint, name)
            weights[weight] = weights[weight] * (slope / old_slope)
            weights[bias] = (weights[bias] - old_offset) * (slope / old_slope) + offset
    return replace(checkpoint, weights=weights, description=replace(checkpoint.description, score_scaling=scaling))


def scalable_quantities(checkpoint: Checkpoint) -> list[str]:
    """The coder's score quantities, unless a head has replaced their output layers with something else."""
    coder = build_coder(checkpoint.card)
    return [
        quantity.name
        for quantity in coder.quantities
        if quantity.is_score
        and all(
            key in checkpoint.weights
            for stride in coder.strides
            for key in _output_layer(checkpoint, quantity.map_name(stride))
        )
    ]


def _output_layer(checkpoint: Checkpoint, map_name: str) -> tuple[str, str]:
    """That of the newest head. The others keep the scores that they had when it was added."""
    layer = f"{checkpoint.description.architecture.head_prefixes[-1]}head.outputs.{map_name}"
    return f"{layer}.weight", f"{layer}.bias"

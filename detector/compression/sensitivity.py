"""How much the loss grows when a convolution loses input channels, and its other inputs stand in for them.

This is Optimal Brain Surgeon with a Kronecker-factored Fisher matrix: one factor is the covariance of the layer's input
channels, and the other that of the loss's gradients by them.
"""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

MOST_CELLS = 4096  # of one batch's map; larger ones are sampled
DAMPING = 0.01  # of each channel's variance, which keeps the stand-ins' weights small


@dataclass
class Sensitivity:
    """Of one convolution. Its matrices are (inputs, inputs), and keep their size as channels are removed."""

    mean: Tensor
    precision: Tensor  # the inverse of the inputs' covariance
    fisher: Tensor
    stand_ins: Tensor  # gives every input, as nearly as it can, from those that remain

    def damage_of_each(self, channels: Tensor) -> Tensor:
        return self.fisher.diagonal()[channels] / self.precision.diagonal()[channels]

    def damage(self, channels: Tensor) -> float:
        """Of removing these together. Two that are alike can each go cheaply, but not both."""
        precision, fisher = (each[channels][:, channels] for each in (self.precision, self.fisher))
        return float(torch.linalg.solve(precision, fisher).trace())

    def remove(self, channels: Tensor) -> None:
        residuals = torch.linalg.solve(self.precision[channels][:, channels], self.precision[channels])
        for matrix in (self.precision, self.stand_ins, self.fisher, self.fisher.T):
            matrix -= matrix[:, channels] @ residuals


class _Moments:
    def __init__(self) -> None:
        self.cells = 0
        self.sums = self.products = self.gradients = self.by_image = self.by_cell = torch.zeros((), dtype=torch.float64)

    def add(self, values: Tensor, gradient: Tensor) -> None:
        values, gradient = (each.flatten(2).mT.float() for each in (values, gradient))
        effects = gradient * (values - values.mean((0, 1)))
        self.by_image = self.by_image + effects.sum(1).square().sum()
        self.by_cell = self.by_cell + effects.square().sum()
        values, gradient = values.flatten(0, 1), gradient.flatten(0, 1)
        sampled = values[:: 2 * (len(values) // (2 * MOST_CELLS)) + 1].double()
        self.cells += len(sampled)
        self.sums = self.sums + sampled.sum(0)
        self.products = self.products + sampled.T @ sampled
        self.gradients = self.gradients + gradient.T @ gradient  # a few cells hold most of it, so none is left out

    def sensitivity(self) -> Sensitivity:
        mean = self.sums / self.cells
        covariance = self.products / self.cells - mean.outer(mean)
        variances = covariance.diagonal()
        covariance += torch.diag(DAMPING * variances + 1e-6 * variances.mean() + 1e-12)
        # Errors in neighbouring cells add up, and more so in fine maps than in coarse ones.
        coherence = float(self.by_image / self.by_cell.clamp(min=1e-30))
        fisher = coherence * self.gradients.double()
        return Sensitivity(mean, covariance.inverse(), fisher, torch.eye(len(mean), dtype=torch.float64))


def measure_sensitivities(layers: dict[str, nn.Module], losses: Iterable[Tensor]) -> dict[str, Sensitivity]:
    """`losses` is lazy: it runs the network that these layers are in on each of a few batches."""
    moments = {name: _Moments() for name in layers}

    def watch(name: str, _: nn.Module, inputs: tuple[Tensor]) -> Tensor:
        own = inputs[0].view_as(inputs[0])  # so that the gradient is this layer's alone
        own.register_hook(partial(moments[name].add, own.detach()))
        return own

    with ExitStack() as hooks:
        for name, layer in layers.items():
            hooks.enter_context(layer.register_forward_pre_hook(partial(watch, name)))
        for loss in losses:
            loss.backward()
    return {name: each.sensitivity() for name, each in moments.items()}

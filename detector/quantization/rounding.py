"""Rounding a convolution's weights so that their errors cancel on real inputs, as in GPTQ."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from detector.graph.folding import folded_weights, weight_gain
from detector.graph.operators import Convolution
from detector.quantization.simulation import weight_scales

MOST_INPUTS = 600  # for one output; in a wider layer the errors cancel by themselves
PATCHES = 192  # from each image
DAMPING = 0.01


@dataclass
class PatchMoments:
    """Sums over the patches that a convolution reads, for each of its groups."""

    count: int = 0
    total: Any = 0  # (groups, inputs)
    products: Any = 0  # (groups, inputs, inputs)

    def add(self, step: Convolution, generator: torch.Generator) -> None:
        if step.weight[0].numel() > MOST_INPUTS or max(step.dilation) > 1:
            return
        image, (height, width), (top, left) = step.input.detach()[0].permute(1, 2, 0), step.reach, step.padding
        windows = functional.pad(image, (0, 0, left, left, top, top)).unfold(0, height, 1).unfold(1, width, 1)
        rows, columns = (torch.randint(side, (PATCHES,), generator=generator) for side in windows.shape[:2])
        patches = windows[rows, columns].reshape(PATCHES, step.groups, -1).transpose(0, 1)
        self.count += PATCHES
        self.total += patches.sum(dim=1)
        self.products += patches.mT @ patches


@torch.no_grad()
def round_weights(step: Convolution, moments: PatchMoments, top: int) -> None:
    """Move the network's weights onto a grid from -top to top, and shift the bias by the mean error that is left."""
    if not moments.count:
        return
    weight, bias = folded_weights(step)
    scales, mean = weight_scales(weight, bias, top), moments.total / moments.count
    levels = (weight / scales).reshape(len(mean), -1, mean.shape[1])
    covariance = (moments.products / moments.count - mean[:, :, None] * mean[:, None]).double()
    change = (_rounded(levels, covariance, top) - levels).reshape(weight.shape) * scales

    gain = weight_gain(step)  # which the stored weights do not hold
    step.weight += torch.where(gain.abs() > 1e-8, change / gain, 0)
    if (stored_bias := (step.norm or step).bias) is not None:
        shift = (change.reshape(levels.shape) @ mean[:, :, None]).flatten()
        stored_bias -= shift if step.output_gain is None else shift / step.output_gain


def _rounded(levels: Tensor, covariance: Tensor, top: int) -> Tensor:
    """(groups, outputs, inputs). Each input's error is passed on to the correlated inputs not yet rounded."""
    variances = covariance.diagonal(dim1=1, dim2=2)
    variances += DAMPING * variances.abs().mean(dim=1, keepdim=True) + 1e-6
    factor, failed = torch.linalg.cholesky_ex(torch.linalg.inv(covariance), upper=True)
    passed_on = (factor / factor.diagonal(dim1=1, dim2=2)[:, :, None]).float() * (failed == 0)[:, None, None]
    passed_on = passed_on.nan_to_num()

    # A channel's scale is read off its largest weight, so that one must stay at the end of the grid.
    pinned, untouched = levels.abs() > top - 0.01, levels.round()
    pending, rounded = levels.clone(), torch.empty_like(levels)
    for index in range(levels.shape[2]):
        nearest = pending[..., index].round().clamp(-top, top)
        rounded[..., index] = torch.where(pinned[..., index], untouched[..., index], nearest)
        error = pending[..., index] - rounded[..., index]
        pending[..., index:].addcmul_(error[..., None], passed_on[:, None, index, index:], value=-1)
    return rounded

"""Rounding a convolution's weights so that their errors cancel on real inputs, as in GPTQ."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from detector.models import tracing
from detector.models.graph import Step
from detector.quantization.simulation import WEIGHT_LEVELS, weight_scales

MOST_INPUTS = 600  # for one output; in a wider layer the errors cancel by themselves
PATCHES = 192  # from each image
DAMPING = 0.01


@dataclass
class PatchMoments:
    """Sums over the patches that a convolution reads, for each of its groups."""

    count: int = 0
    total: Any = 0  # (groups, inputs)
    products: Any = 0  # (groups, inputs, inputs)

    def add(self, given: dict[str, Any], generator: torch.Generator) -> None:
        image, (height, width) = given["input"].detach()[0].permute(1, 2, 0), given["weight"].shape[2:]
        if given["weight"][0].numel() > MOST_INPUTS or max(given["dilation"]) > 1:
            return
        top, left = given["padding"][0], given["padding"][-1]
        windows = functional.pad(image, (0, 0, left, left, top, top)).unfold(0, height, 1).unfold(1, width, 1)
        rows, columns = (torch.randint(side, (PATCHES,), generator=generator) for side in windows.shape[:2])
        patches = windows[rows, columns].reshape(PATCHES, given["groups"], -1).transpose(0, 1)
        self.count += PATCHES
        self.total += patches.sum(dim=1)
        self.products += patches.mT @ patches


@torch.no_grad()
def round_weights(step: Step, moments: PatchMoments) -> None:
    """Move the network's own weights onto int8's grid, and shift the bias by the mean error that is left."""
    if not moments.count:
        return
    weight, bias = tracing.folded(step).values()
    scales, mean = weight_scales(weight, bias), moments.total / moments.count
    levels = (weight / scales).reshape(len(mean), -1, mean.shape[1])
    covariance = (moments.products / moments.count - mean[:, :, None] * mean[:, None]).double()
    change = (_rounded(levels, covariance) - levels).reshape(weight.shape) * scales

    # Folding multiplied each channel by its BatchNorm's gain, which the stored weights must not hold.
    stored = step.arguments["weight"]
    gain = (weight * stored).sum(dim=(1, 2, 3), keepdim=True) / stored.square().sum(dim=(1, 2, 3), keepdim=True)
    stored += torch.where(gain.abs() > 1e-8, change / gain, 0)
    if (stored_bias := (step.norm or step.arguments)["bias"]) is not None:
        stored_bias -= (change.reshape(levels.shape) @ mean[:, :, None]).flatten()


def _rounded(levels: Tensor, covariance: Tensor) -> Tensor:
    """(groups, outputs, inputs). Each input's error is passed on to the correlated inputs not yet rounded."""
    variances = covariance.diagonal(dim1=1, dim2=2)
    variances += DAMPING * variances.abs().mean(dim=1, keepdim=True) + 1e-6
    factor, failed = torch.linalg.cholesky_ex(torch.linalg.inv(covariance), upper=True)
    spread = (factor / factor.diagonal(dim1=1, dim2=2)[:, :, None]).float() * (failed == 0)[:, None, None]
    spread = spread.nan_to_num()

    # A channel's scale is read off its largest weight, so that one must stay at the end of the grid.
    pinned, plain = levels.abs() > WEIGHT_LEVELS - 0.01, levels.round()
    pending, rounded = levels.clone(), torch.empty_like(levels)
    for index in range(levels.shape[2]):
        nearest = pending[..., index].round().clamp(-WEIGHT_LEVELS, WEIGHT_LEVELS)
        rounded[..., index] = torch.where(pinned[..., index], plain[..., index], nearest)
        error = pending[..., index] - rounded[..., index]
        pending[..., index:].addcmul_(error[..., None], spread[:, None, index, index:], value=-1)
    return rounded

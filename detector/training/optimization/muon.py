"""Muon for convolution kernels, which steps along the orthogonalised gradient, and AdamW for the rest."""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch import Tensor

RANKS = range(8, 257)  # above this, orthogonalising would cost a CPU more than the backward pass
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients
NEWTON_SCHULZ_STEPS = 3


def suits_muon(kernel: Tensor) -> bool:
    return min(kernel.shape[:2]) > 3 and _rank(kernel) in RANKS


class MuonWithAdamW(torch.optim.AdamW):
    """Groups with `muon=True` are Muon's. Their kernels keep their norms, which takes the place of weight decay."""

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        # Kernels of one shape are stepped as a batch, and those of one rank share the costly iteration.
        by_rank = defaultdict(list)
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for kernel in group["params"] if group.get("muon") else ():
                if kernel.grad is not None:
                    by_shape[kernel.shape].append(kernel)
            for kernels in by_shape.values():
                by_rank[_rank(kernels[0])].append((kernels, group))
        with torch.no_grad():
            for batches in by_rank.values():
                directions = _orthogonalised([self._momentum(kernels, group["betas"][0]) for kernels, group in batches])
                for (kernels, group), direction in zip(batches, directions, strict=True):
                    _move(kernels, direction, group["lr"])
        super().step()
        return loss

    def _momentum(self, kernels: list[Any], momentum: float) -> Tensor:
        """Nesterov's. A batch's state is kept under its first kernel."""
        gradients, state = _as_matrices([each.grad for each in kernels]), self.state[kernels[0]]
        if not state:
            state |= {"step": torch.zeros(()), "average": torch.zeros_like(gradients)}
        state["average"].lerp_(gradients, 1 - momentum)
        return gradients.lerp_(state["average"], momentum)


def _move(kernels: list[Tensor], directions: Tensor, rate: float | Tensor) -> None:
    weights = _as_matrices(kernels)
    norms = _norms(weights)
    weights.addcmul_(directions, norms * rate, value=-(min(weights.shape[1:]) ** -0.5))
    weights *= norms / _norms(weights)
    for kernel, matrix in zip(kernels, weights, strict=True):
        kernel.copy_(matrix.view(-1, *kernel.shape[2:], kernel.shape[1]).permute(0, 3, 1, 2))
        kernel.grad = None  # AdamW then leaves it alone


def _orthogonalised(batches: list[Tensor]) -> list[Tensor]:
    """Batches of matrices of one rank, with every singular value pushed towards 1."""
    is_tall = [each.shape[1] > each.shape[2] for each in batches]
    wide = [each.mT if tall else each for each, tall in zip(batches, is_tall, strict=True)]
    wide = [each / _norms(each).clamp(min=1e-20) for each in wide]
    whitenings = _whitening(torch.cat([each @ each.mT for each in wide])).split([len(each) for each in wide])
    whitened = [whitening @ each for whitening, each in zip(whitenings, wide, strict=True)]
    return [each.mT if tall else each for each, tall in zip(whitened, is_tall, strict=True)]


def _whitening(gram: Tensor) -> Tensor:
    """The Newton-Schulz iteration, run on the small Gram matrix and gathered into one factor."""
    scale = _norms(gram).clamp(min=1e-20)
    gram, (constant, linear, quadratic) = gram / scale, NEWTON_SCHULZ
    factors = []
    for steps_left in reversed(range(NEWTON_SCHULZ_STEPS)):
        factors.append(factor := torch.baddbmm(gram, gram, gram, beta=linear, alpha=quadratic))
        factor.diagonal(dim1=1, dim2=2).add_(constant)
        gram = factor @ gram @ factor if steps_left else gram
    return reduce(lambda whitening, factor: factor @ whitening, factors) / scale.sqrt()


def _rank(kernel: Tensor) -> int:
    return min(len(kernel), kernel.numel() // len(kernel))


def _as_matrices(kernels: list[Tensor]) -> Tensor:
    return torch.stack([each.permute(0, 2, 3, 1).flatten(1) for each in kernels])


def _norms(matrices: Tensor) -> Tensor:
    return matrices.norm(dim=(1, 2), keepdim=True)

"""The optimiser: Muon for convolution kernels, AdamW for the rest.

A kernel moves by a share of its own size. Pretrained kernels differ tenfold in scale, within a network and
between networks, so one absolute rate either erases some or leaves others where they were.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from detector.models.network import Network
from detector.training.settings import Optimisation

RELATIVE_RATE = 5.0  # at a learning rate of 0.002, a kernel moves by 1% a step
LINEAR_MAP_FACTOR = 0.1  # nothing squashes a linear map, so a step moves its boxes by whole pixels
MUON_RANKS = range(8, 257)  # above this, orthogonalising would cost a CPU more than the backward pass
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # Keller Jordan's coefficients
NEWTON_SCHULZ_STEPS = 3


def build_optimizer(network: Network, settings: Optimisation) -> torch.optim.Optimizer:
    """Each group's `factor` is its rate over the run's."""
    factors = {
        "backbone": settings.backbone_factor,
        "neck": settings.neck_factor,
        "head": settings.head_factor,
    }
    linear_maps = [name for name, (_, each) in network.coder.maps.items() if each.activation == "linear"]
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if not parameter.requires_grad:
            continue
        part, *path = name.split(".")
        factor = (factors[part] or 1.0) * (LINEAR_MAP_FACTOR if set(path) & set(linear_maps) else 1)
        size = float(parameter.detach().square().mean().sqrt())
        is_kernel = part != "head" and parameter.ndim == 4 and size > 0
        by_muon = is_kernel and min(parameter.shape[:2]) > 3 and min(parameter.flatten(1).shape) in MUON_RANKS
        if is_kernel:
            factor *= RELATIVE_RATE * (1 if by_muon else 2 * size)  # Adam's steps are about half its rate
        groups[factor, by_muon, parameter.ndim > 1].append(parameter)
    return MuonWithAdamW(
        [
            {
                "params": members,
                "factor": factor,
                "muon": by_muon,
                "weight_decay": settings.weight_decay * decays,
            }
            for (factor, by_muon, decays), members in groups.items()
        ]
    )


class MuonWithAdamW(torch.optim.AdamW):
    def __init__(self, groups: list[dict[str, Any]]) -> None:
        super().__init__(groups, betas=(0.85, 0.99), fused=True)
        self._step_supports_amp_scaling = False  # so that fp16's scaler skips a step that overflowed

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            alike = defaultdict(list)
            for kernel in group["params"]:
                if group["muon"] and kernel.grad is not None:
                    alike[kernel.shape].append(kernel)
            for kernels in alike.values():
                self._step_kernels(kernels, group["lr"], momentum=group["betas"][0])
        super().step()
        return loss

    @torch.no_grad()
    def _step_kernels(self, kernels: list[Any], rate: float, momentum: float) -> None:
        """Kernels of one shape, as a batch. Each keeps its norm, which takes the place of weight decay."""
        gradients, weights = _as_matrices([each.grad for each in kernels]), _as_matrices(kernels)
        state = self.state[kernels[0]]
        if not state:
            state |= {"step": torch.zeros(()), "average": torch.zeros_like(gradients)}
        state["average"].lerp_(gradients, 1 - momentum)
        direction = _orthogonalised(gradients.lerp_(state["average"], momentum))

        norms = weights.norm(dim=(1, 2), keepdim=True)
        weights.addcmul_(direction, norms, value=-rate / min(weights.shape[1:]) ** 0.5)
        weights *= norms / weights.norm(dim=(1, 2), keepdim=True)
        for kernel, matrix in zip(kernels, weights, strict=True):
            kernel.copy_(matrix.view(-1, *kernel.shape[2:], kernel.shape[1]).permute(0, 3, 1, 2))
            kernel.grad = None  # AdamW then leaves it alone


def _as_matrices(kernels: list[Tensor]) -> Tensor:
    return torch.stack([each.permute(0, 2, 3, 1).flatten(1) for each in kernels])


def _orthogonalised(matrices: Tensor) -> Tensor:
    """Newton-Schulz, which pushes every singular value towards 1. It iterates on the small Gram matrix."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalised(matrices.mT).mT
    matrices = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    gram = matrices @ matrices.mT
    scale = gram.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    gram, (constant, linear, quadratic) = gram / scale, NEWTON_SCHULZ
    whitening = None
    for steps_left in reversed(range(NEWTON_SCHULZ_STEPS)):
        factor = torch.baddbmm(gram, gram, gram, beta=linear, alpha=quadratic)
        factor.diagonal(dim1=1, dim2=2).add_(constant)
        whitening = factor if whitening is None else factor @ whitening
        gram = factor @ gram @ factor if steps_left else gram
    return (whitening / scale.sqrt()) @ matrices

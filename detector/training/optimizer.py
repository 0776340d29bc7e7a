"""The optimiser and its parameter groups."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from detector.models.network import Network
from detector.training.settings import Optimisation

NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)


def build_optimizer(network: Network, settings: Optimisation) -> torch.optim.Optimizer:
    groups = defaultdict(list)
    for name, parameter in network.named_parameters():
        if parameter.requires_grad:
            factor = (
                settings.backbone_factor
                if name.startswith("backbone.")
                else settings.head_factor
                if name.startswith("head.")
                else 1.0
            )
            is_kernel = parameter.ndim > 1
            muon = (
                bool(settings.muon)
                and parameter.ndim == 4
                and parameter.shape[1] >= 8
                and not name.startswith("head.")
                and min(len(parameter), parameter[0].numel()) <= 256
            )
            groups[factor, is_kernel, muon].append(parameter)
    return Muon(
        [
            {
                "params": parameters,
                "peak_lr": factor * settings.learning_rate,
                "weight_decay": settings.weight_decay * is_kernel,
                "muon": settings.muon * muon,
            }
            for (factor, is_kernel, muon), parameters in groups.items()
        ],
        betas=(settings.momentum, 0.99),
        fused=True,
    )


class Muon(torch.optim.AdamW):
    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                if not group["muon"]:
                    continue
                beta = group["betas"][0]
                by_shape = defaultdict(list)
                for p in group["params"]:
                    if p.grad is not None:
                        by_shape[p.shape].append(p)
                for ps in by_shape.values():
                    grads = torch.stack([p.grad.permute(0, 2, 3, 1).flatten(1) for p in ps])
                    m = self.state[ps[0]].setdefault("momentum", torch.zeros_like(grads))
                    m.lerp_(grads, 1 - beta)
                    u = orthogonalise(grads.lerp_(m, beta))
                    rate = group["lr"] * group["muon"] * max(u.shape[1:]) ** 0.5
                    for p, each in zip(ps, u):
                        v = p.permute(0, 2, 3, 1)
                        v.mul_(1 - group["lr"] * group["weight_decay"]).add_(
                            each.reshape(v.shape), alpha=-rate
                        )
                        p.grad = None
        super().step()
        return loss


def orthogonalise(x: Tensor) -> Tensor:
    tall = x.shape[1] > x.shape[2]
    x = x.mT if tall else x
    gram = x @ x.mT
    gram.diagonal(dim1=1, dim2=2).add_(1e-20)
    norm = gram.norm(dim=(1, 2), keepdim=True).clamp(min=1e-30)
    gram = gram / norm
    a, b, c = NEWTON_SCHULZ
    total = None
    for i in range(3):
        q = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        q.diagonal(dim1=1, dim2=2).add_(a)
        total = q if total is None else q @ total
        if i < 2:
            gram = q @ gram @ q
    x = (total / norm.sqrt()) @ x
    return x.mT if tall else x

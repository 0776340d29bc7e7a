"""The optimiser that `optimizer=` chooses, with a group of parameters for each learning rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor

from detector.models.network import Network
from detector.training.optimization.muon import MuonWithAdamW, suits_muon
from detector.training.settings import Optimisation

RELATIVE_RATE = 5.0  # at a learning rate of 0.002, a kernel moves by 1% a step
SECOND_MOMENT = 0.99


def build_optimizer(network: Network, settings: Optimisation) -> torch.optim.Optimizer:
    groups, betas = _parameter_groups(network, settings), (settings.momentum, SECOND_MOMENT)
    if settings.name == "sgd":
        return torch.optim.SGD(groups, momentum=settings.momentum, nesterov=settings.momentum > 0)
    return (MuonWithAdamW if settings.name == "muon" else torch.optim.AdamW)(groups, betas=betas)


def _parameter_groups(network: Network, settings: Optimisation) -> list[dict[str, Any]]:
    """Each group's `factor` is its rate over the run's.

    Under `muon`, a kernel moves by a share of its own size. Pretrained kernels differ tenfold in scale, so one
    absolute rate either erases some or leaves others where they were.
    """
    factors = {
        "backbone": settings.backbone_factor,
        "neck": settings.neck_factor,
        "tower": settings.tower_factor,
        "head": settings.head_factor,
    }
    roles = network.roles()
    groups: dict[tuple[float, bool, bool, int], list[Tensor]] = defaultdict(list)
    for parameter in network.parameters():
        if not parameter.requires_grad:
            continue
        part, scale = roles[parameter]
        factor = (factors[part] or 1.0) * scale
        size = float(parameter.detach().square().mean().sqrt())
        is_relative = settings.name == "muon" and part != "head" and parameter.ndim == 4 and size > 0
        by_muon = is_relative and suits_muon(parameter)
        if is_relative:
            factor *= RELATIVE_RATE * (1 if by_muon else 2 * size)  # Adam's steps are about half its rate
        # A rate that depends on the weights gets a group of its own, or a resumed run could form other groups.
        alone = id(parameter) if is_relative and not by_muon else 0
        groups[factor, by_muon, parameter.ndim > 1, alone].append(parameter)
    # Fused by group. An optimiser that is fused as a whole takes over fp16's unscaling, which rules out clipping
    # and would hand Muon scaled gradients.
    return [
        {
            "params": each,
            "factor": factor,
            "muon": by_muon,
            "weight_decay": settings.weight_decay * decays,
            "fused": True,
        }
        for (factor, by_muon, decays, _), each in groups.items()
    ]

"""Putting BatchNorm back into a network whose file had it folded into the convolutions."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from detector.models.layers import Conv


@torch.no_grad()
def load_folded(layer: Conv, weight: Tensor, bias: Tensor) -> None:
    """The filters get one size, as training leaves them, and BatchNorm takes their scale and the bias."""
    scales = weight.flatten(1).norm(dim=1).clamp(min=1e-12)
    layer.conv.weight.copy_(weight / scales[:, None, None, None])
    layer.bn.reset_running_stats()
    layer.bn.weight.copy_(scales * (1 + layer.bn.eps) ** 0.5)
    layer.bn.bias.copy_(bias)


def unmeasured(network: nn.Module) -> list[nn.BatchNorm2d]:
    """The BatchNorm layers that have seen no data. Training would swap their statistics for a batch's, and so
    destroy what the layers after them know."""
    layers = (each for each in network.modules() if isinstance(each, nn.BatchNorm2d))
    return [each for each in layers if each.running_mean is not None and not each.running_mean.any()]


@torch.no_grad()
def measure_statistics(network: nn.Module, images: Tensor, layers: Iterable[nn.BatchNorm2d]) -> None:
    """Give these layers the statistics of these images, with the scale and shift that keep the network's function."""

    def refit(layer: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3))
        assert layer.running_mean is not None and layer.running_var is not None
        gain = layer.weight / (layer.running_var + layer.eps).sqrt()
        layer.bias.add_(gain * (mean - layer.running_mean))
        layer.weight.copy_(gain * (variance + layer.eps).sqrt())
        layer.running_mean.copy_(mean)
        layer.running_var.copy_(variance)

    hooks = [layer.register_forward_pre_hook(refit) for layer in layers]
    network.eval()(images)
    for hook in hooks:
        hook.remove()

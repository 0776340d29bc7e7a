import torch
from torch.nn import functional

from detector.graph.operators import Convolution
from detector.quantization.rounding import PatchMoments, round_weights
from detector.quantization.simulation import weight_scales


def test_rounded_weights_lie_on_the_grid_and_err_less_than_the_nearest_ones():
    generator = torch.Generator().manual_seed(0)
    smooth = functional.interpolate(torch.rand(1, 8, 12, 12, generator=generator), scale_factor=4, mode="bilinear")
    weight, bias = torch.randn(16, 8, 3, 3, generator=generator), torch.zeros(16)
    expected, scales = torch.conv2d(smooth, weight, bias), weight_scales(weight, bias)
    nearest = torch.conv2d(smooth, (weight / scales).round() * scales, bias)

    step = Convolution(smooth, weight, bias)
    moments = PatchMoments()
    for _ in range(8):
        moments.add(step, generator)
    round_weights(step, moments, 127)

    levels = weight / weight_scales(weight, bias)
    torch.testing.assert_close(levels, levels.round(), atol=1e-3, rtol=0)
    assert (torch.conv2d(smooth, weight, bias) - expected).norm() < 0.4 * (nearest - expected).norm()

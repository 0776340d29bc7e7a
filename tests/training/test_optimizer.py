import pytest
import torch

from detector.training.optimization.muon import MuonWithAdamW


@pytest.mark.parametrize("shape", [(32, 16, 3, 3), (64, 16, 1, 1)])
@pytest.mark.parametrize("size", [0.01, 1.0])
def test_a_kernel_moves_downhill_by_a_share_of_its_own_size(shape, size):
    torch.manual_seed(0)
    kernel = torch.nn.Parameter(size * torch.randn(shape))
    before, gradient = kernel.detach().clone(), 1e-4 * torch.randn(shape)
    kernel.grad = gradient.clone()
    MuonWithAdamW([{"params": [kernel], "muon": True, "lr": 0.01}]).step()
    change = kernel.detach() - before
    assert float(change.norm() / before.norm()) == pytest.approx(0.01, rel=0.25)
    assert torch.cosine_similarity(change.flatten(), gradient.flatten(), dim=0) < -0.8
    assert float(kernel.detach().norm()) == pytest.approx(float(before.norm()))


def test_kernels_that_are_stepped_together_move_as_each_would_alone():
    torch.manual_seed(0)
    shapes = [(16, 8, 3, 3), (16, 8, 3, 3), (16, 32, 1, 1), (48, 16, 1, 1), (32, 32, 1, 1)]
    together = [torch.nn.Parameter(torch.randn(shape)) for shape in shapes]
    alone = [torch.nn.Parameter(each.detach().clone()) for each in together]
    for first, second in zip(together, alone, strict=True):
        first.grad = second.grad = torch.randn_like(first)
        MuonWithAdamW([{"params": [second], "muon": True, "lr": 0.01}]).step()
    MuonWithAdamW([{"params": together, "muon": True, "lr": 0.01}]).step()
    torch.testing.assert_close(together, alone)

"""What trains in the network's place must give the network's own maps, gradients and statistics."""

import copy

import pytest
import pytorch_lightning as pl
import torch

from detector.models.arrays import as_input
from detector.training.freezing import freeze
from detector.training.lean import lean_forward
from detector.training.replay import recorded
from tests.support import needs_cuda, untrained

CANVASES = torch.randint(256, (4, 64, 96, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


def assert_trains_alike(network, make_stand_in, images, tolerance):
    twin = copy.deepcopy(network)
    for forward in (network, make_stand_in(twin)):
        sum(each.square().mean() for each in forward(images).values()).backward()
    for (name, expected), found in zip(network.named_parameters(), twin.parameters(), strict=True):
        if expected.grad is None:
            assert found.grad is None, name
        else:
            assert (found.grad - expected.grad).norm() <= tolerance * (expected.grad.norm() + 1e-3), name
    for (name, expected), found in zip(network.named_buffers(), twin.buffers(), strict=True):
        assert "num_batches" in name or torch.allclose(found, expected, atol=tolerance), name


@pytest.mark.parametrize(("backbone", "stride"), [("csp_n", 0), ("csp_n", 32), ("mobilenetv2", 4), ("resnet18", 8)])
def test_the_lean_forward_pass_changes_nothing(backbone, stride):
    torch.manual_seed(0)
    network, card, _ = untrained("yolo", backbone)
    freeze(network, stride)
    torch.set_default_dtype(torch.float64)  # in fp32, random deep networks amplify rounding
    try:
        images = as_input(CANVASES).double()
        assert_trains_alike(network.double(), lambda twin: lean_forward(twin, card.image_size), images, 1e-6)
    finally:
        torch.set_default_dtype(torch.float32)


@needs_cuda
def test_replaying_on_a_gpu_changes_nothing():
    network = untrained("yolo")[0]
    freeze(network, 4)
    network.cuda()
    trainer = pl.Trainer(accelerator="cuda", devices=1, logger=False)
    assert_trains_alike(
        network, lambda twin: recorded(twin, torch.zeros_like(CANVASES), trainer), as_input(CANVASES, "cuda"), 1e-3
    )

import torch

from detector.graph.folding import fold_batch_norms
from detector.graph.tracing import trace
from detector.models.arrays import as_input
from detector.quantization import equalization
from detector.quantization.calibration import calibrate, canvases
from detector.quantization.simulation import simulate
from tests.support import untrained

STEM = "backbone.stem.bn:batch_norm"


def with_one_loud_channel(images):
    """The stem's first channel is 300 times the others, and the next layer hardly reads it."""
    torch.manual_seed(0)
    network, card, _ = untrained("gridbox")
    network.requires_grad_(False)
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.fill_(0.4)
    network.backbone.stem.bn.weight[0] *= 300
    network.backbone.stages[0][0].conv.weight[:, 0] /= 300
    pixels = torch.cat([as_input(canvas[None]) for canvas in canvases(images, card)])
    network.train()(pixels)
    return network.eval(), card, pixels


def test_an_equalised_graph_computes_the_same_maps(val_images):
    network, card, pixels = with_one_loud_channel(val_images[:4])
    ranges = {f"{STEM}[{index}]": (-1.0, 1.0 + index) for index in range(16)}
    graph = fold_batch_norms(equalization.equalized(trace(network, card.image_size), ranges))
    assert f"{STEM}.gate" in graph.steps
    torch.testing.assert_close(graph.run(pixels, lambda _, step: step.in_torch(torch)), network(pixels))


def test_a_loud_channel_does_not_drown_the_others(val_images, monkeypatch):
    def error():
        network, card, pixels = with_one_loud_channel(val_images[:4])
        expected = network(pixels)["distances_16"]
        ranges = calibrate(network, card, val_images[:4]).ranges
        return (simulate(network, card.image_size, ranges)(pixels)["distances_16"] - expected).norm()

    equalised = error()
    monkeypatch.setattr(equalization, "WORTHWHILE", 1)
    assert equalised < error() / 3

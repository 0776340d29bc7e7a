from pathlib import Path

import pytest
import torch
from torch import nn

from detector.compression.costs import Cost, Shape, layer_cost
from detector.compression.groups import channel_groups
from detector.compression.pruning import smallest
from detector.compression.selection import MULTIPLE, Selection, total_cost
from detector.compression.sensitivity import measure_sensitivities
from detector.compression.surgery import convolution_shapes, skip_attention, with_channels
from detector.models.architecture import Architecture
from detector.models.checkpoint import Checkpoint, Description, read_checkpoint, write_checkpoint
from detector.models.network import Network
from tests.support import ALL_HEADS, BACKBONES, untrained

# The larger sizes of a family have the same kinds of layers as its smallest.
FAMILIES = [name for name in BACKBONES if name not in ("csp_s", "csp_m", "csp_l", "csp_x", "resnet34")]
MODELS = [*(("gridbox", name) for name in FAMILIES), *((head, "csp_n") for head in ALL_HEADS)]


def lively(head, backbone):
    """With BatchNorm statistics that let the input reach the maps."""
    torch.manual_seed(0)
    network, card, _ = untrained(head, backbone)
    skip_attention(network)
    for layer in network.modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.weight, 0.5, 1.5)
            nn.init.normal_(layer.bias, std=0.3)
    images = torch.rand(4, 3, *card.image_size)
    torch.optim.swa_utils.update_bn([images], network)
    return network.eval(), card, images


def sensitivities(network, groups, images):
    readers = {name: network.get_submodule(name) for group in groups for name in group.readers}
    losses = (sum(each.sin().sum() for each in network(batch).values()) for batch in [images])
    return measure_sensitivities(readers, losses)


@pytest.mark.parametrize(("head", "backbone"), MODELS)
def test_removing_channels_is_the_same_as_not_reading_them(head, backbone, tmp_path):
    network, card, images = lively(head, backbone)
    groups = channel_groups(network)
    kept = {group: torch.randperm(group.size)[: 3 * group.size // 4].sort().values for group in groups}
    pruned = with_channels(network, card, kept, {})
    write_checkpoint(tmp_path / "pruned.ckpt", card, Description(pruned.architecture), pruned)

    with torch.no_grad():
        for group, channels in kept.items():
            gone = ~torch.isin(torch.arange(group.size), channels)
            for name, places in group.readers.items():
                network.get_submodule(name).weight[:, places[gone].flatten()] = 0
        found = read_checkpoint(tmp_path / "pruned.ckpt").network()(images)
        torch.testing.assert_close(found, network(images), atol=1e-3, rtol=1e-3)
        assert pruned.train()(images).keys() == network.train()(images).keys()
    whole = convolution_shapes(network, card.image_size).keys() - {name for each in groups for name in each.writers}
    assert all(name.startswith("head.outputs.") for name in whole)


def test_a_twin_channel_goes_first_and_its_twin_stands_in():
    network, card, images = lively("yolo", "csp_n")
    stem = network.backbone.stem
    with torch.no_grad():
        for tensor in stem.state_dict().values():
            if tensor.ndim:
                tensor[5] = tensor[2]
    group = next(each for each in channel_groups(network) if "backbone.stem.conv" in each.writers)
    measured = sensitivities(network, [group], images)
    [reader] = measured.values()
    assert set(reader.damage_of_each(torch.arange(16)).argsort()[:2].tolist()) == {2, 5}
    assert reader.damage(torch.tensor([2, 5])) > 5 * reader.damage(torch.tensor([5]))

    reader.remove(torch.tensor([5]))
    kept = {group: torch.tensor([each for each in range(16) if each != 5])}
    with torch.no_grad():
        wanted = network.backbone.stages[0][0].conv(stem(images))
        errors = []
        for stand_ins in (measured, {}):
            pruned = with_channels(network, card, kept, stand_ins).eval().backbone
            errors.append((pruned.stages[0][0].conv(pruned.stem(images)) - wanted).std((0, 2, 3)).mean())
    assert errors[0] < 0.2 * errors[1]


def test_a_selection_saves_what_was_asked_in_whole_tiles():
    network, card, images = lively("yolov8", "yolov8n")
    groups, shapes = channel_groups(network), convolution_shapes(network, card.image_size)
    selection = Selection(groups, shapes, sensitivities(network, groups, images))
    before = total_cost(shapes.values())[1]
    selection.save(Cost(0, 0.3 * before))
    pruned = with_channels(network, card, selection.kept, selection.sensitivities)
    assert 0.68 < total_cost(convolution_shapes(pruned, card.image_size).values())[1] / before <= 0.7
    assert all(len(each) % MULTIPLE == 0 for each in selection.kept.values())


@pytest.mark.parametrize("is_depthwise", [False, True])
def test_a_layer_runs_by_itself_and_its_bytes_are_counted(is_depthwise):
    cost = layer_cost(Shape(16, 16, (3, 3), (2, 2), is_depthwise, (6, 10)))
    assert cost.ms > 0
    assert cost.mb == pytest.approx((9 * (16 if is_depthwise else 256) + 28 * 16) / 1e6)


@pytest.mark.parametrize("head", ALL_HEADS)
def test_a_pruned_trunk_takes_any_head_and_other_classes(head):
    network, card, _ = lively("yolov8", "yolo11n")
    pruned = smallest(Checkpoint(Path(), card, Description(network.architecture), network.state_dict()))
    other, other_card, _ = untrained(head, classes=tuple("abcde"))
    asked = Architecture(network.architecture.backbone, network.architecture.neck, other.architecture.head)
    refitted = Network(asked.pruned_like(pruned.description.architecture), other_card)
    refitted.require_fit(card.image_size)
    trunk = {name: each for name, each in pruned.weights.items() if not name.startswith("head.")}
    assert not refitted.load_state_dict(trunk, strict=False).unexpected_keys

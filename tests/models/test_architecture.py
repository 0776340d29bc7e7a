from dataclasses import replace

import pytest
import torch
from torch import nn

import detector
from detector.models.architecture import Architecture
from detector.models.checkpoint import Description, read_checkpoint, write_checkpoint
from detector.models.network import Network
from tests.support import ALL_HEADS, untrained


def test_the_activation_reaches_a_csp_backbone_and_its_neck():
    network, _, _ = untrained("yolo", spec={"activation": "relu"})
    assert {type(each) for each in network.modules()} & {nn.ReLU, nn.SiLU} == {nn.ReLU}


@pytest.mark.parametrize("backbone", ["csp_s", "resnet18", "yolo11n"])
def test_an_architectures_sections_give_it_again(backbone):
    architecture = untrained("yolov8", backbone)[0].architecture
    assert Architecture.of(architecture.sections()).completed() == architecture.completed()


@pytest.mark.parametrize("head", ALL_HEADS)
@pytest.mark.parametrize(("backbone", "neck"), [("yolox_nano", "pan"), ("yolo11n", "c2f"), ("yolov8n", "c2f")])
def test_any_head_sits_on_any_pyramid(head, backbone, neck):
    network, card, _ = untrained(head, backbone)
    config = network.architecture.sections() | {"neck": untrained("yolov8" if neck == "c2f" else "yolo")[2]["neck"]}
    Network(Architecture.of(config), card).require_fit(card.image_size)


@pytest.mark.parametrize(
    ("spec", "message"), [({"width": 9}, "backbone.width"), ({"wdith": 1}, "mean 'backbone.width'")]
)
def test_a_bad_option_is_named(spec, message):
    with pytest.raises(detector.InputError, match=message):
        untrained("yolo", spec=spec)


def test_a_backbone_that_cannot_serve_is_refused_with_its_name():
    with pytest.raises(detector.InputError, match="swin_tiny"):
        untrained("yolo", "timm", spec={"name": "swin_tiny_patch4_window7_224"})[0].require_fit((64, 96))


def test_a_resnet_d_can_end_at_stride_16():
    network, card, _ = untrained("gridbox", "timm", spec={"name": "resnet18d", "last_stride": 1})
    network.require_fit(card.image_size)
    assert max(network.backbone.channels) == 16


def test_a_checkpoint_holds_each_layers_channels(tmp_path):
    whole, card, _ = untrained("yolo")
    block = "backbone.stages.0.1.blocks.0"
    channels = {f"{block}.point.conv": (16, 8), f"{block}.point.bn": (8, 8), f"{block}.spatial.conv": (8, 16)}
    pruned = Network(replace(whole.architecture, channels=channels), card).eval()
    write_checkpoint(tmp_path / "pruned.ckpt", card, Description(pruned.architecture), pruned)
    loaded, images = read_checkpoint(tmp_path / "pruned.ckpt").network(), torch.rand(1, 3, *card.image_size)
    assert loaded.get_submodule(f"{block}.point.conv").weight.shape[0] == 8
    torch.testing.assert_close(loaded(images), pruned(images))


def test_a_checkpoint_of_nans_is_refused(tmp_path):
    network, card, _ = untrained("gridbox")
    nn.init.constant_(network.backbone.stem.conv.weight, float("nan"))
    write_checkpoint(tmp_path / "nan.ckpt", card, Description(network.architecture), network)
    with pytest.raises(detector.InputError, match=r"nan\.ckpt .*stem.conv.weight holds NaN"):
        detector.load(tmp_path / "nan.ckpt")


def test_a_heads_roles_tell_its_towers_from_its_outputs():
    network = untrained("toy")[0]
    roles = network.roles()
    assert roles.keys() == set(network.parameters())
    assert roles[network.head.tower.conv.weight] == ("tower", 1)
    assert [roles[each.weight] for each in network.head.outputs.values()] == [("head", 0.1), ("head", 1)]

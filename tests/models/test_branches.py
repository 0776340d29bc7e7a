from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch

import detector
from detector.core.errors import InputError
from detector.exporters import coral
from detector.graph.tracing import trace
from detector.models.arrays import TorchOps
from detector.models.checkpoint import Checkpoint, Description, read_checkpoint, write_checkpoint
from detector.models.criteria.slots import read_slots
from detector.models.network import Network
from detector.models.score_scaling import with_scaling
from detector.models.transfer import nearest_head, single_head, with_branch
from tests.support import ALL_HEADS, assert_same_detections, untrained

IMAGES = torch.rand(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))


def model(head, classes, level, backbone_of=None):
    """Its scores' logits lie round `level`, and its boxes and classes differ from those of any other."""
    torch.manual_seed(len(classes) + int(level) + 20)
    network, card, _ = untrained(head, classes=classes)
    if backbone_of:
        network.backbone.load_state_dict(backbone_of.network().backbone.state_dict())
    for name, (_, quantity) in network.coder.maps.items():
        torch.nn.init.normal_(network.head.outputs[name].bias, level if quantity.is_score else 1, 0.2)
    return Checkpoint(Path("model.ckpt"), card, Description(network.architecture), network.state_dict())


def joined(source, branch, stride=16):
    network, card = with_branch(source, branch.network(), branch.card, stride)
    return Checkpoint(source.path, card, Description(network.architecture), network.state_dict())


@torch.no_grad()
def by_class(checkpoint):
    """Each class's scores and boxes in every slot that scores it."""
    network, ops, found = checkpoint.network(), TorchOps(), {}
    coder = network.coder
    boxes, raw, _ = read_slots(coder, ops, network(IMAGES))
    scores = coder.scores({each.name: each.activate(ops, raw[each.name]) for each in coder.quantities})[0]
    first = coder.first_class(np.arange(len(scores)) % coder.slots)
    for class_id, name in enumerate(checkpoint.card.class_names):
        slots = np.flatnonzero((first <= class_id) & (class_id < first + scores.shape[1]))
        found[name] = scores[slots, class_id - first[slots]], boxes[0, slots]
    return found


@pytest.mark.parametrize("head", ALL_HEADS)
@pytest.mark.parametrize("surer", ["source", "branch"])
def test_the_surer_head_keeps_its_boxes_and_scores_and_lends_the_other_none(head, surer):
    source = model(head, ("a", "b", "c"), 2 if surer == "source" else -5)
    branch = model(head, ("d", "e"), 2 if surer == "branch" else -5, source)
    both, (winner, loser) = by_class(joined(source, branch)), (source, branch)[:: 1 if surer == "source" else -1]
    assert list(both) == ["a", "b", "c", "d", "e"]
    for name, expected in by_class(winner).items():
        torch.testing.assert_close(both[name], expected, rtol=1e-4, atol=1e-4)
    for name, (scores, _) in by_class(loser).items():
        assert (both[name][0] <= scores + 1e-6).all()


@pytest.mark.parametrize("head", ["yolo", "gridbox"])
def test_a_class_that_both_have_keeps_its_id_and_comes_from_the_branch(head):
    source = model(head, ("a", "b", "c"), -5)
    branch = model(head, ("d", "b"), 2, source)
    both = by_class(joined(source, branch))
    assert list(both) == ["a", "b", "c", "d"]
    torch.testing.assert_close(both["b"], by_class(branch)["b"], rtol=1e-4, atol=1e-4)


def test_branches_add_up_and_each_head_can_be_taken_out_again(tmp_path):
    source = model("yolox", ("a", "b", "c"), -5)
    first, second = model("yolox", ("d",), 2, source), model("yolox", ("e", "f"), -5, source)
    first.weights["backbone.pool.join.bn.bias"].add_(1)  # past the shared stride
    whole = joined(joined(source, first), second, 32)
    write_checkpoint(tmp_path / "model.ckpt", whole.card, whole.description, whole.network())
    whole = read_checkpoint(tmp_path / "model.ckpt")

    torch.testing.assert_close(by_class(whole)["d"], by_class(first)["d"], rtol=1e-4, atol=1e-4)
    for index, part in enumerate([source, first, second]):
        assert single_head(whole, index).card == part.card
        torch.testing.assert_close(single_head(whole, index).weights, part.weights, rtol=0, atol=0)
    assert nearest_head(whole, ["a", "e", "f"]).card == second.card
    assert nearest_head(whole, ["x"]).card == source.card
    scaled = with_scaling(whole, {"classes": (2.0, 1.0)}).weights
    changed = [name for name, each in whole.weights.items() if not torch.equal(each, scaled[name])]
    assert changed and all(name.startswith("branches.1.head.outputs.classes") for name in changed)


def test_a_pruned_model_gets_a_pruned_branch():
    source = model("yolo", ("a",), -5)
    narrow = {"neck.up_32.bypass.conv": (256, 8), "neck.up_32.bypass.bn": (8, 8), "neck.up_32.join.conv": (136, 256)}
    narrow |= {
        "backbone.pool.reduce.conv": (256, 8),
        "backbone.pool.reduce.bn": (8, 8),
        "backbone.pool.join.conv": (32, 256),
    }
    network = Network(replace(source.description.architecture, channels=narrow), source.card)
    source = replace(source, description=Description(network.architecture), weights=network.state_dict())
    whole = joined(source, replace(source, card=replace(source.card, class_names=("b",))))
    assert list(by_class(whole)) == ["a", "b"]
    assert single_head(whole, 1).description.architecture == network.architecture


def test_heads_that_do_not_cover_the_classes_are_refused():
    source = model("yolo", ("a", "b"), -5)
    with pytest.raises(InputError, match="heads do not find"):
        Network(replace(source.description.architecture, head_classes=((0,), (5,)), shared_strides=(16,)), source.card)


def test_an_onnx_file_finds_what_the_checkpoint_does(tmp_path, few_shapes):
    source = model("yolo", ("circle",), -1)
    whole = joined(source, model("yolo", ("square", "triangle"), -1, source))
    write_checkpoint(tmp_path / "model.ckpt", whole.card, whole.description, whole.network())
    detector.export(model=tmp_path / "model.ckpt", out=tmp_path / "model.onnx", parity=False)
    coral.require_mapped(trace(whole.network(), whole.card.image_size))  # so int8 has all of its operators too
    image, keys = next((few_shapes / "images" / "val").iterdir()), {"confidence": 0.01, "merge": "none"}
    expected, found = (detector.load(tmp_path / name).predict(image, **keys) for name in ("model.ckpt", "model.onnx"))
    assert len(set(expected.class_ids)) == 3
    assert_same_detections(found, expected, pixels=0.1)

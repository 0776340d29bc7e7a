"""What every head must do. It runs over configs/head and over a toy head that lives outside the package."""

import numpy as np
import pytest
import torch

import detector
from detector.coding.arrays import NUMPY
from detector.coding.decoding import Output, decode_all, decode_passing
from detector.models.arrays import TorchOps
from detector.models.criteria.criterion import Labels
from tests.support import ALL_HEADS, padded, recall, untrained, val_samples

pytestmark = pytest.mark.parametrize("head", ALL_HEADS)


def random_maps(coder, size, seed=0):
    random = np.random.default_rng(seed)
    return {
        name: random.normal(0, 2, (1, size[0] // stride, size[1] // stride, coder.slots * quantity.depth)).astype("f4")
        for name, (stride, quantity) in coder.maps.items()
    }


def test_forward_gives_the_coders_maps_in_every_mode(head):
    network, card, _ = untrained(head)
    expected = {
        name: (2, each.shape[3], *each.shape[1:3]) for name, each in random_maps(network.coder, card.image_size).items()
    }
    for training in (True, False):
        maps = network.train(training)(torch.rand(2, 3, *card.image_size))
        assert {name: tuple(maps[name].shape) for name in (expected if training else maps)} == expected


def test_numpy_and_torch_decode_alike(head):
    network, card, _ = untrained(head)
    maps = random_maps(network.coder, card.image_size)
    in_torch = decode_all(network.coder, TorchOps(), {name: torch.from_numpy(each) for name, each in maps.items()})
    for (boxes, _), (torch_boxes, _) in zip(decode_all(network.coder, NUMPY, maps), in_torch, strict=True):
        np.testing.assert_allclose(boxes, torch_boxes, rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("confidence", [0.001, 0.25, 0.8])
def test_thresholding_first_loses_no_candidate(head, confidence):
    network, card, _ = untrained(head)
    coder, maps = network.coder, random_maps(network.coder, card.image_size)
    scores = np.concatenate([coder.scores(values).ravel() for _, values in decode_all(coder, NUMPY, maps)])
    found = decode_passing(coder, {name: Output(each[0]) for name, each in maps.items()}, confidence)
    assert len(found) > 0
    np.testing.assert_allclose(np.sort(found.scores), np.sort(scores[scores >= confidence]), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.int8, 20), (np.uint8, 140)])
def test_bytes_decode_as_their_real_values_do(head, dtype, zero_point):
    network, card, _ = untrained(head)
    stored = {
        name: Output((each[0] / 0.06 + zero_point).astype(int).astype(dtype), 0.06, zero_point)
        for name, each in random_maps(network.coder, card.image_size).items()
    }
    real = {name: Output(each.real()) for name, each in stored.items()}
    found, expected = (decode_passing(network.coder, maps, 0.25) for maps in (stored, real))
    assert len(found) and np.array_equal(found.boxes, expected.boxes) and np.array_equal(found.scores, expected.scores)


@pytest.mark.parametrize("boxes", [[], [[10, 12, 50, 40]], [[0, 0, 96, 64], [94.5, 62.5, 96, 64]]])
def test_the_loss_is_finite_and_reaches_every_parameter(head, boxes):
    network, card, config = untrained(head)
    criterion = network.head.criterion(network.coder, np.ones(3, np.float32), config["head"]["loss"])
    labels = padded((boxes, [1] * len(boxes)), (boxes[:1], [2] * len(boxes[:1])))
    loss = sum(criterion(network.train()(torch.rand(2, 3, *card.image_size)), labels).values())
    loss.backward()
    # Distributed training hangs if a parameter is left out, even for a batch of background.
    assert loss.isfinite() and all(
        each.grad is not None and each.grad.isfinite().all() for each in network.parameters()
    )


def test_padding_changes_no_loss(head):
    network, card, config = untrained(head)
    criterion = network.head.criterion(network.coder, np.ones(3, np.float32), config["head"]["loss"])
    maps = network.train()(torch.rand(1, 3, *card.image_size))
    image = np.float32([[10, 12, 50, 40], [30, 20, 90, 60]]), np.array([1, 0]), np.zeros(2, bool)
    torch.testing.assert_close(*(criterion(maps, Labels.padded([image], length)) for length in (2, 7)))


def test_it_learns(head, trained):
    assert trained(head).map50 >= 0.8


def test_tta_finds_the_objects(head, trained, shapes):
    samples, model = val_samples(shapes), detector.load(trained(head))
    assert recall(samples, [model.predict(each.path, tta=True, confidence=0.1) for each in samples]) >= 0.8


def test_onnx_has_the_checkpoints_map(head, trained, exported):
    report = exported(head, "onnx").parity
    assert report["passed"] and report["agreement"]["compared"] > 100
    assert report["exported"]["map"] == pytest.approx(trained(head).map, abs=0.001)


def test_int8_tflite_keeps_the_map_with_no_float_tensor(head, trained, exported):
    report = exported(head, "tflite").parity
    assert report["exported"]["map"] >= 0.95 * trained(head).map
    assert report["file"]["float_tensors"] == 0
    assert "TRANSPOSE" not in report["file"]["operators"]

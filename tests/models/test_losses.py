import numpy as np
import pytest
import torch

from detector.datasets.dataset import EVERY_CLASS
from detector.models.heads.coverage import Ellipse, rasterise
from detector.models.heads.head import Labels
from detector.models.heads.matches import Objects
from tests.support import OWN_HEADS, untrained


def labels(boxes, class_ids, ignored=False):
    return Labels(np.array(boxes, np.float32), np.array(class_ids), np.full(len(boxes), ignored))


def criterion_of(head, weights=(1, 1, 1), **loss):
    network, _, config = untrained(head)
    return network, network.head.criterion(network.coder, np.array(weights, np.float32), config["head"]["loss"] | loss)


def painted(boxes):
    zeros = np.zeros(len(boxes), int)
    return rasterise(Objects(zeros, np.array(boxes, np.float32), zeros), (1, 20, 20, 1), 16, Ellipse())


def test_coverage_matches_taos_rasteriser():
    expected = np.zeros((20, 20))
    expected[8:12, 8:11] = [[8, 15, 1], [15, 16, 7], [15, 16, 7], [8, 15, 1]]
    coverage = painted([[100, 80, 196, 240]])
    np.testing.assert_array_equal(16 * coverage.shares[0, ..., 0], expected)
    np.testing.assert_allclose(coverage.radii, [[1.2, 2]])


def test_the_lower_box_wins_and_clears_a_gap_whatever_the_label_order():
    behind, in_front = [100, 80, 196, 240], [100, 130, 196, 290]
    alone, both = painted([behind]), painted([in_front, behind])
    assert alone.shares[0, 10, 9, 0] == 1 and both.shares[0, 10, 9, 0] == 0
    assert (both.owners[0, 8, 9, 0], both.owners[0, 13, 9, 0]) == (1, 0)
    np.testing.assert_array_equal(both.shares, painted([behind, in_front]).shares)


def test_taos_box_weight():
    _, criterion = criterion_of("gridbox", kind="tao", ellipse={})
    targets = criterion.assign([labels([[100, 80, 196, 240]], [0])], (320, 320))
    assert targets["weights"][targets["places"].tolist().index([0, 10, 9, 0])] == pytest.approx(0.10417, abs=1e-5)


def test_yolo_matches_by_shape_in_three_cells():
    targets = criterion_of("yolo")[1].assign([labels([[22, 16, 28, 28]], [0])], (64, 64))
    assert {tuple(place) for place in targets["places_8"][:, 1:3].tolist()} == {(2, 3), (2, 2), (3, 3)}
    assert set(targets["places_8"][:, 3].tolist()) == {0, 1}
    assert len(targets["places_16"]) == len(targets["places_32"]) == 0


def test_a_box_that_no_anchor_reaches_is_still_trained():
    assert len(criterion_of("yolo")[1].assign([labels([[0, 30, 64, 31.5]], [0])], (64, 64))["boxes"]) > 0


def gate_gradient(head, truth, weights=(1, 1, 1)):
    """At stride 16, as (slots, rows, columns)."""
    network, criterion = criterion_of(head, weights)
    maps = {
        name: torch.zeros_like(each, requires_grad=True) for name, each in network(torch.rand(1, 3, 64, 96)).items()
    }
    targets = {name: torch.from_numpy(each) for name, each in criterion.assign([truth], (64, 96)).items()}
    sum(criterion.losses(maps, targets).values()).backward()
    return maps[network.coder.quantities[0].map_name(16)].grad[0]


@pytest.mark.parametrize("head", OWN_HEADS)
def test_an_ignore_region_is_neither_object_nor_background(head):
    gradient = gate_gradient(head, labels([[0, 0, 48, 64]], [EVERY_CLASS], ignored=True))
    assert (gradient[..., :3] == 0).all() and (gradient[..., 3:] > 0).all()


def test_class_weights_scale_a_gridbox_plane():
    gradient = gate_gradient("gridbox", labels([[0, 0, 8, 8]], [0], ignored=True), weights=(1, 1, 4))
    torch.testing.assert_close(gradient[2], 4 * gradient[1])

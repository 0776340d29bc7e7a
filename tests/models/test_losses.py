import numpy as np
import pytest
import torch

from detector.datasets.dataset import EVERY_CLASS
from detector.models.criteria.coverage import SAMPLES, Ellipse, rasterise
from detector.models.criteria.criterion import Labels
from detector.models.criteria.slots import Grid, read_slots
from tests.support import OWN_HEADS, padded, random_boxes, untrained


def criterion_of(head, weights=(1, 1, 1), **loss):
    network, _, config = untrained(head)
    return network, network.head.criterion(network.coder, np.array(weights, np.float32), config["head"]["loss"] | loss)


def painted(boxes, class_ids=None, ellipse=Ellipse()):  # noqa: B008
    """Shares and owners as (rows, columns, classes), and radii."""
    shares, owners, radii = rasterise(padded((boxes, class_ids or [0] * len(boxes))), Grid(16, 20, 20, 0), 2, ellipse)
    return shares.reshape(20, 20, 2).numpy(), owners.reshape(20, 20, 2).numpy(), radii[0].numpy()


def test_coverage_matches_taos_rasteriser():
    expected = np.zeros((20, 20))
    expected[8:12, 8:11] = [[8, 15, 1], [15, 16, 7], [15, 16, 7], [8, 15, 1]]
    shares, _, radii = painted([[100, 80, 196, 240]])
    np.testing.assert_array_equal(16 * shares[..., 0], expected)
    np.testing.assert_allclose(radii, [[1.2, 2]])


def test_the_lower_box_wins_and_clears_a_gap_whatever_the_label_order():
    behind, in_front = [100, 80, 196, 240], [100, 130, 196, 290]
    (alone, _, _), (both, owners, _) = painted([behind]), painted([in_front, behind])
    assert alone[10, 9, 0] == 1 and both[10, 9, 0] == 0
    assert (owners[8, 9, 0], owners[13, 9, 0]) == (1, 0)
    np.testing.assert_array_equal(both, painted([behind, in_front])[0])


@pytest.mark.parametrize("dead_zone", [0, 0.67])
@pytest.mark.parametrize("seed", range(5))
def test_coverage_is_what_painting_one_object_after_another_gives(seed, dead_zone):
    random = np.random.default_rng(seed)
    boxes, class_ids = random_boxes(random, 25), random.integers(2, size=25).tolist()
    shares, owners, radii = painted(boxes, class_ids, Ellipse(dead_zone=dead_zone))
    points = (np.indices((20 * SAMPLES, 20 * SAMPLES))[::-1].transpose(1, 2, 0) + 0.5) / SAMPLES
    expected, expected_owners = np.zeros_like(shares), np.zeros_like(owners)
    for index in np.argsort(boxes[:, 3]):
        (near, far), plane = boxes[index].reshape(2, 2) / 16, class_ids[index]
        zone = np.maximum(radii[index], (1 - dead_zone) * radii[index] + dead_zone * (far - near) / 2)
        covered, cleared = (
            ((((points - (near + far) / 2) / each) ** 2).sum(axis=2) < 1).reshape(20, SAMPLES, 20, -1).mean(axis=(1, 3))
            for each in (radii[index], zone)
        )
        taken = (cleared > 0) & (cleared >= expected[..., plane])
        expected[taken, plane], expected_owners[taken, plane] = covered[taken], index
    np.testing.assert_array_equal(shares, expected)
    np.testing.assert_array_equal(owners[shares > 0], expected_owners[shares > 0])


def zero_maps(network, size=(64, 96)):
    return {name: torch.zeros_like(each, requires_grad=True) for name, each in network(torch.rand(1, 3, *size)).items()}


def test_taos_box_weight():
    network, criterion = criterion_of("gridbox", kind="tao", ellipse={}, box=1)
    maps = zero_maps(network, (320, 320))
    criterion(maps, padded(([[100, 80, 196, 240]], [0])))["box"].backward()
    # A mean over 20 × 20 × 3 slots and four sides.
    assert -4800 * maps["distances_16"].grad[0, 0, 10, 9] == pytest.approx(0.10417, abs=1e-5)


def yolo_matches(box):
    network, criterion = criterion_of("yolo")
    grids = read_slots(network.coder, criterion.ops, zero_maps(network, (64, 64))).grids
    indices, matched = criterion.match(padded(([box], [0])), grids)
    return indices[matched].tolist()


def test_yolo_matches_by_shape_in_three_cells():
    found = {np.unravel_index(index, (8, 8, 3)) for index in yolo_matches([22, 16, 28, 28])}  # all at stride 8
    assert found == {(*cell, slot) for cell in [(2, 3), (2, 2), (3, 3)] for slot in (0, 1)}


def test_a_box_that_no_anchor_reaches_is_still_trained():
    assert yolo_matches([0, 30, 64, 31.5])


def gate_gradient(head, truth, weights=(1, 1, 1)):
    """At stride 16, as (channels, rows, columns)."""
    network, criterion = criterion_of(head, weights)
    maps = zero_maps(network)
    sum(criterion(maps, padded(truth)).values()).backward()
    return maps[f"{network.coder.gate}_16"].grad[0]


@pytest.mark.parametrize("head", OWN_HEADS)
def test_an_ignore_region_is_neither_object_nor_background(head):
    gradient = gate_gradient(head, ([[0, 0, 48, 64]], [EVERY_CLASS], "ignored"))
    assert (gradient[..., :3] == 0).all() and (gradient[..., 3:] > 0).all()


def test_class_weights_scale_a_gridbox_plane():
    gradient = gate_gradient("gridbox", ([[0, 0, 8, 8]], [0], "ignored"), weights=(1, 1, 4))
    torch.testing.assert_close(gradient[2], 4 * gradient[1])


def left_half_without_class_2(head, objects=(), class_logits=(0, 0, 0)):
    """The gradients at stride 16, as (slots, depth, rows, columns) by quantity."""
    network, criterion = criterion_of(head)
    maps, coder = zero_maps(network), network.coder
    if "classes_16" in maps:
        maps["classes_16"].data += torch.tensor(class_logits).repeat(coder.slots)[:, None, None]
    image = [[0, 0, 48, 64], *objects], [3] + [0] * len(objects), [True] + [False] * len(objects)
    labels = Labels.padded([list(map(np.array, image))], unlabelled=np.array([[False, False, True]]))
    sum(criterion(maps, labels).values()).backward()
    return {each.name: maps[each.map_name(16)].grad[0].unflatten(0, (coder.slots, -1)) for each in coder.quantities}


@pytest.mark.parametrize("head", ["yolox", "yolov8", "gridbox"])
def test_an_unlabelled_class_is_not_background_and_the_others_still_are(head):
    gradient = left_half_without_class_2(head)["coverage" if head == "gridbox" else "classes"].flatten(0, 1)
    assert (gradient[2, :, :3] == 0).all() and (gradient[2, :, 3:] > 0).all() and (gradient[:2] > 0).all()


@pytest.mark.parametrize("head", ["yolox", "yolov8"])
def test_a_labelled_object_is_of_no_unlabelled_class(head):
    gradient = left_half_without_class_2(head, objects=[[16, 16, 32, 32]])["classes"][0, 2, :, :3]
    assert gradient[1, 1] > 0 and gradient.count_nonzero() == 1


@pytest.mark.parametrize(("class_logits", "share"), [((-9, -9, 9), 0), ((9, -9, -9), 1), ((0, 0, 0), 2 / 3)])
def test_objectness_is_background_as_far_as_its_class_is_a_labelled_one(class_logits, share):
    gradient = left_half_without_class_2("yolo", class_logits=class_logits)["objectness"]
    assert (gradient[..., 3:] > 0).all()
    torch.testing.assert_close(gradient[..., :3], share * gradient[..., 3:], atol=1e-3, rtol=0)

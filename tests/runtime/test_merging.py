import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import batched_nms

from detector.core.card import Merging
from detector.runtime.postprocessing.merging import fuse, merge, nms
from tests.support import detections, random_boxes

CLUSTER_AND_STRAY = detections([[0, 0, 100, 100], [4, 0, 104, 100], [300, 0, 400, 100]], [0.9, 0.3, 0.2])


@given(st.integers(0, 1000), st.integers(2, 600), st.sampled_from([3, 20, 300]))
def test_nms_equals_torchvisions(seed, count, limit):
    random = np.random.default_rng(seed)
    found = detections(
        random_boxes(random, count, 60), random.permutation(count) / count, random.integers(3, size=count)
    )
    kept = batched_nms(*map(torch.from_numpy, (found.boxes, found.scores, found.class_ids)), 0.5)[:limit]
    np.testing.assert_array_equal(nms(found, 0.5, limit).boxes, found.boxes[kept.numpy()])


def test_dbscan_averages_by_coverage_drops_noise_and_scores_within_one():
    found = merge(CLUSTER_AND_STRAY, Merging("dbscan", min_coverage=1))
    np.testing.assert_allclose(found.boxes, [[1, 0, 101, 100]], atol=1e-4)
    assert found.scores.tolist() == pytest.approx([0.9])


def test_hybrid_keeps_a_raw_member_of_each_cluster():
    assert merge(CLUSTER_AND_STRAY, Merging("hybrid", min_coverage=1)).boxes.tolist() == [[0, 0, 100, 100]]


def test_each_class_can_have_its_own_method():
    found = detections([[0, 0, 9, 9]] * 4, [0.9, 0.8, 0.7, 0.6], [0, 0, 1, 1])
    assert merge(found, Merging(), ["nms", "none"]).class_ids.tolist() == [0, 1, 1]


@pytest.mark.parametrize("method", ["nms", "dbscan", "hybrid", "none"])
def test_nothing_merges_to_nothing(method):
    assert merge(detections([], []), Merging(method)).boxes.shape == (0, 4)


def test_fusion_averages_over_views():
    views = [detections([[0, 0, 100, 100]], [0.9]), detections([[4, 0, 104, 100]], [0.3]), detections([], [])]
    found = fuse(views, Merging())
    np.testing.assert_allclose(found.boxes, [[1, 0, 101, 100]], atol=1e-4)
    assert found.scores.tolist() == pytest.approx([0.4])


@pytest.mark.parametrize("methods", [["nms", "dbscan"], ["none", "hybrid"]])
def test_max_detections_holds_across_methods(methods):
    found = detections([[10 * i, 0, 10 * i + 9, 9] for i in range(8)], np.linspace(0.9, 0.5, 8), [0, 1] * 4)
    assert merge(found, Merging(max_detections=3), methods).boxes[:, 0].tolist() == pytest.approx([0, 10, 20])


def test_dbscan_looks_at_as_many_candidates_as_max_detections_needs():
    corners = np.stack(np.divmod(np.arange(400), 20), axis=1).repeat(9, axis=0) * 10
    found = detections(np.hstack([corners, corners + 8]), np.linspace(0.9, 0.5, len(corners)))
    assert len(merge(found, Merging("dbscan", max_detections=1200))) == 400

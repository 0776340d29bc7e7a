import numpy as np
import pytest
import torch
from scipy.special import expit, logit

import detector
from detector.models.checkpoint import Checkpoint, Description, read_checkpoint
from detector.models.score_scaling import scalable_quantities, with_scaling
from detector.training.score_calibration import match_maps, regress
from tests.support import ALL_HEADS, untrained


def test_the_regression_finds_how_often_boxes_are_right():
    random = np.random.default_rng(0)
    scores = random.uniform(0.02, 0.8, 5000)
    correct = random.random(5000) < expit(1.8 * logit(scores) + 1)
    assert regress(scores, correct) == pytest.approx((1.8, 1), abs=0.12)


@pytest.mark.parametrize("count", [20, 5000])
def test_a_faultless_split_leaves_scores_that_int8_can_rank(count):
    scores = np.concatenate([np.linspace(0.6, 0.95, count), np.linspace(0.001, 0.1, count)])
    slope, offset = regress(scores, scores > 0.5)
    assert slope * logit(0.6) + offset > logit(0.7) and slope * logit(0.95) + offset < 6


@pytest.mark.parametrize("head", ALL_HEADS)
def test_any_heads_scores_are_moved_to_their_targets_and_back(head):
    network, card, _ = untrained(head)
    checkpoint, coder = Checkpoint(None, card, Description(network.architecture), network.state_dict()), network.coder
    random = np.random.default_rng(0)
    raw = {each.name: random.normal(0, 1.5, (500, each.depth)) for each in coder.quantities}
    scaling = match_maps(coder, raw, scalable_quantities(checkpoint), 1.5, 1.0)
    scaled = {name: expit(slope * raw[name] + offset) for name, (slope, offset) in scaling.items()}
    before = coder.scores({name: expit(values) for name, values in raw.items()})
    scores, wanted = coder.scores(scaled).ravel(), expit(1.5 * logit(before) + 1).ravel()
    gaps_by_tenth = np.bincount((scores * 10).astype(int), scores - wanted)  # a product is right only on average
    assert abs(gaps_by_tenth).sum() / len(scores) < 0.01

    calibrated, images = with_scaling(checkpoint, scaling), torch.rand(1, 3, *card.image_size)
    old, new, undone = network(images), calibrated.network()(images), with_scaling(calibrated, {}).network()(images)
    for name, (_, quantity) in coder.maps.items():
        slope, offset = scaling[quantity.name] if quantity.is_score else (1, 0)
        torch.testing.assert_close(new[name], slope * old[name] + offset)
        torch.testing.assert_close(undone[name], old[name])


@pytest.mark.parametrize("head", ["yolo", "gridbox"])
def test_a_run_ends_with_calibrated_scores_and_reports_those(trained, shapes, head):
    run = trained(head)
    best, last = (detector.evaluate(model=model, data=shapes) for model in (run.best, run.last))
    assert best.calibration_error < min(0.1, last.calibration_error)
    assert best.map == pytest.approx(run.map, abs=1e-5)
    assert f"<b>{best.calibration_error:.3f}</b>calibration error" in (run.folder / "report.html").read_text()


def test_fine_tuning_starts_from_the_uncalibrated_weights(trained, shapes, tmp_path):
    source = read_checkpoint(trained("gridbox").best)
    keys = {"optimizer.learning_rate": 1e-12, "trainer.max_steps": 1, "calibrate_scores": False}
    tuned = read_checkpoint(detector.train(data=shapes, weights=source.path, out=tmp_path, **keys).best)
    assert source.description.score_scaling and not tuned.description.score_scaling
    bias = "head.outputs.coverage_16.bias"
    torch.testing.assert_close(tuned.weights[bias], with_scaling(source, {}).weights[bias])

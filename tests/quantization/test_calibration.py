import numpy as np
import pytest
import torch

import detector
from detector.models.checkpoint import read_checkpoint
from detector.quantization.calibration import calibrate, canvases
from detector.quantization.histogram import Histogram
from detector.quantization.ranges import affine
from detector.quantization.simulation import rounded_to
from tests.exporters import writing


def best_range_with_outlier(importance):
    histogram = Histogram()
    values = torch.cat([torch.linspace(-1, 1, 1_000_000), torch.tensor([50.0])])
    histogram.add(values, torch.cat([torch.ones(1_000_000), torch.tensor([importance])]))
    return histogram.best_range()


def test_an_outlier_is_clipped_only_if_the_detections_do_not_depend_on_it():
    assert best_range_with_outlier(0.0)[1] < 50 <= best_range_with_outlier(1e6)[1]


def test_rounding_equals_torchs_fake_quantisation():
    values = torch.randn(1000, generator=torch.Generator().manual_seed(0)).requires_grad_()
    ours, theirs = (
        rounded_to(values, (-1.0, 2.0)),
        torch.fake_quantize_per_tensor_affine(values, *affine(-1.0, 2.0), -128, 127),
    )
    torch.testing.assert_close(ours, theirs)
    assert torch.autograd.grad(ours.sum(), values)[0].tolist() == ((values > -1) & (values < 2)).tolist()


def test_calibration_is_repeatable_and_pooling_adds_nothing_to_a_range(trained, val_images):
    checkpoint = read_checkpoint(trained("yolo").best)
    first, second = (calibrate(checkpoint.network(), checkpoint.card, val_images[:4]) for _ in range(2))
    assert first == second
    assert first.ranges["backbone.pool:max_pool2d"] == first.ranges["backbone.pool.reduce.act:silu"]
    assert -0.5 < first.ranges["backbone.pool:max_pool2d"][0] <= 0


def test_calibration_images_are_streamed_at_the_export_shape(trained, val_images, tmp_path):
    stream = canvases([val_images[0], tmp_path / "not-read-yet.jpg"], read_checkpoint(trained("yolo").best).card)
    assert next(stream).shape == (96, 128, 3)


def test_qat_ranges_reach_the_file_and_so_does_its_map(trained, tmp_path):
    run = detector.train(weights=trained("gridbox"), qat=True, epochs=1, batch_size=16, out=tmp_path / "run")
    ranges, report = (
        read_checkpoint(run.best).description.ranges,
        writing.export(model=run, format="tflite").parity,
    )
    for output in report["file"]["outputs"]:
        scale, zero_point = affine(*ranges[f"head.outputs.{output['name']}:conv2d"])
        assert (output["scale"], output["zero_point"]) == (pytest.approx(scale), zero_point)
    assert report["checkpoint"]["map"] == pytest.approx(run.map, abs=1e-3)
    assert report["exported"]["map"] == pytest.approx(run.map, abs=0.01)
    before, after = (
        read_checkpoint(each.best).weights["neck.detail.conv.weight"] for each in (trained("gridbox"), run)
    )
    assert not np.array_equal(before, after)

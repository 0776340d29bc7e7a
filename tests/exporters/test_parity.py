import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

import detector
from detector.cli.main import main
from detector.datasets.generated import write_shapes
from detector.exporters import onnx_file, run
from detector.graph.folding import BatchNorm
from detector.models.checkpoint import Description, read_checkpoint, write_checkpoint
from detector.quantization.calibration import calibrate
from tests.support import untrained


def damage_exports(monkeypatch, layer, change):
    write = onnx_file.onnx_content

    def write_damaged(network, *rest, **keys):
        with torch.no_grad():
            network.get_parameter(layer).add_(change)
        return write(network, *rest, **keys)

    monkeypatch.setattr(onnx_file, "onnx_content", write_damaged)


@pytest.fixture(scope="module")
def many_shapes(tmp_path_factory):
    """Among 40 images, one box that fp16 rounds across an IoU threshold moves the mAP by more than its budget."""
    return write_shapes(tmp_path_factory.mktemp("data") / "many", {"train": 32, "val": 400}, seed=3)


@pytest.fixture(scope="module")
def with_ranges(trained, val_images, tmp_path_factory):
    """A checkpoint such as quantisation-aware training writes."""
    source, path = read_checkpoint(trained("gridbox").best), tmp_path_factory.mktemp("qat") / "qat.ckpt"
    network = source.network()
    ranges = calibrate(network, source.card, val_images[:4]).ranges
    write_checkpoint(path, source.card, replace(source.description, ranges=ranges), network)
    return path


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_broken_batch_norm_fold_fails(with_ranges, tmp_path, monkeypatch, precision):
    """The int8 file and the simulation that it is compared with then agree, since both are folded alike."""
    assert detector.export(model=with_ranges, precision=precision, out=tmp_path).parity["passed"]
    gain = BatchNorm.gain.fget
    monkeypatch.setattr(BatchNorm, "gain", property(lambda norm: 1.002 * gain(norm)))
    with pytest.raises(detector.ParityError, match="candidates differ"):
        detector.export(model=with_ranges, precision=precision, out=tmp_path)


@pytest.mark.parametrize("labelled", [True, False])
def test_boxes_off_by_a_pixel_fail_and_leave_no_file(trained, shapes, tmp_path, monkeypatch, capsys, labelled):
    damage_exports(monkeypatch, "head.outputs.distances_16.bias", 1 / 35)
    data = shapes if labelled else shutil.copytree(shapes / "images/val", tmp_path / "bare")
    out = tmp_path / "out" / "model.onnx"
    assert main(["export", f"model={trained('gridbox').best}", f"data={data}", f"out={out}"]) == 3
    assert "candidates differ" in capsys.readouterr().err
    assert [each.name for each in out.parent.iterdir() if each.is_file()] == ["model.onnx.parity.json"]
    assert json.loads(out.with_name("model.onnx.parity.json").read_text())["passed"] is False


def test_a_failed_export_keeps_the_earlier_file_and_its_report(trained, tmp_path, monkeypatch):
    out = tmp_path / "model.onnx"
    detector.export(model=trained("gridbox"), out=out)
    before = {each: each.read_bytes() for each in tmp_path.glob("model.*")}
    damage_exports(monkeypatch, "head.outputs.coverage_16.bias", -3)
    with pytest.raises(detector.ParityError, match="untouched"):
        detector.export(model=trained("gridbox"), out=out)
    assert {each: each.read_bytes() for each in before} == before


def test_bad_int8_ranges_fail_and_name_layers_and_the_next_command(trained, tmp_path, monkeypatch):
    def crushed(*arguments):
        calibration = calibrate(*arguments)
        calibration.ranges.update(
            {name: (0.0, 0.05) for name in calibration.ranges if name.startswith("neck") and "silu" in name}
        )
        return calibration

    monkeypatch.setattr(run, "calibrate", crushed)
    with pytest.raises(detector.ParityError, match=r"(?s)mAP went from.*layers that lose most.*qat=true"):
        detector.export(model=trained("yolo"), precision="int8", out=tmp_path / "model.onnx", calibration_images=4)
    assert not (tmp_path / "model.onnx").exists()


def test_a_checkpoint_that_finds_nothing_proves_nothing(shapes, tmp_path):
    network, card, _ = untrained("yolo", classes=("circle", "square", "triangle"))
    write_checkpoint(tmp_path / "untrained.ckpt", card, Description(network.architecture), network)
    with pytest.raises(detector.ParityError, match="finds nothing"):
        detector.export(model=tmp_path / "untrained.ckpt", data=shapes, out=tmp_path / "model.onnx")


def test_a_few_detections_prove_nothing(trained, val_images, tmp_path):
    (tmp_path / "photos").mkdir()
    shutil.copy(val_images[0], tmp_path / "photos")
    with pytest.raises(detector.ParityError, match=r"only \d objects in these 1 images"):
        detector.export(model=trained("yolo"), data=tmp_path / "photos", out=tmp_path / "model.onnx")


def test_a_tiny_validation_split_is_helped_out_by_training_images(trained, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    for file in (each for kind in ("images", "labels") for each in sorted((data / kind / "val").iterdir())[1:]):
        file.unlink()
    report = detector.export(model=trained("gridbox"), data=data, out=tmp_path / "model.onnx").parity
    assert (report["images"], report["extra_images"]) == (1, 100) and report["agreement"]["compared"] > 100


def test_a_size_that_the_model_never_learned_fails(trained, tmp_path):
    with pytest.raises(detector.ParityError, match=r"mAP is 0\.0\d+ at image_size=\[512, 640\]"):
        detector.export(model=trained("gridbox"), image_size=[512, 640], out=tmp_path, parity={"images": 6})


def test_labels_that_the_checkpoint_never_matches_prove_nothing(trained, shapes, tmp_path):
    data = shutil.copytree(shapes, tmp_path / "data")
    for file in (data / "labels/val").iterdir():
        file.write_text("0 0.02 0.02 0.03 0.03\n")
    with pytest.raises(detector.ParityError, match=r"mAP is 0\.0000, which a file that finds nothing would match"):
        detector.export(model=trained("gridbox"), data=data, out=tmp_path / "model.onnx")


def test_other_calibration_images_leave_the_map_check_in_place(trained, shapes, tmp_path):
    keys = {"precision": "int8", "calibration": shapes / "images/train", "calibration_images": 4}
    report = detector.export(model=trained("gridbox"), out=tmp_path, **keys).parity
    assert report["images"] == 40 and report["map_kept"] > 0.9


def test_a_file_with_a_high_confidence_passes_and_is_still_checked(trained, tmp_path, monkeypatch):
    keys = {"model": trained("gridbox"), "target": "detections", "out": tmp_path}
    assert detector.export(confidence=0.99, **keys).parity["agreement"]["compared"] > 100
    write = onnx_file.onnx_content
    monkeypatch.setattr(
        onnx_file, "onnx_content", lambda network, plan, ranges: write(network, replace(plan, confidence=0.001), ranges)
    )
    with pytest.raises(detector.ParityError, match=r"exactly its boxes that score 0\.9 or more"):
        detector.export(confidence=0.9, **keys)


def test_int8_onnx_cannot_overflow_and_states_every_zero_point(exported, with_ranges, tmp_path):
    """x86 processors without VNNI add two products of a uint8 input and an int8 weight in 16 bits."""
    for file in (
        exported("yolo", "onnx", precision="int8"),
        detector.export(model=with_ranges, precision="int8", target="raw", out=tmp_path),  # not TensorRT's form
    ):
        graph = onnx.load(file.path).graph
        weights = [onnx.numpy_helper.to_array(each) for each in graph.initializer if len(each.dims) == 4]
        weights = [each for each in weights if each.shape[1] > 1]  # depthwise kernels do not add in pairs
        assert len(weights) > 30
        assert all(each.dtype == np.uint8 or 2 * 255 * abs(each.astype(int)).max() < 2**15 for each in weights)
        assert all(len(node.input) == 3 for node in graph.node if node.op_type == "DequantizeLinear")


def test_the_converter_runs_in_a_process_of_its_own_for_several_requests(trained, tmp_path):
    keys = {"format": "tflite", "precision": "fp32", "target": "detections", "confidence": 0.5}
    assert detector.export(model=trained("gridbox"), out=tmp_path, **keys).parity["passed"]


def test_bare_images_are_judged_by_agreement_alone(trained, shapes, tmp_path):
    bare = shutil.copytree(shapes / "images/val", tmp_path / "bare")
    report = detector.export(model=trained("yolo"), data=bare, out=tmp_path / "model.onnx").parity
    assert report["checkpoint"] is None and report["agreement"]["share"] == 1


@pytest.mark.parametrize(("file_format", "precision"), [("onnx", "fp16"), ("onnx", "int8"), ("tflite", "fp16")])
def test_the_smaller_precisions_are_smaller(exported, many_shapes, file_format, precision):
    report = exported("yolo", file_format, precision=precision, data=many_shapes).parity
    full = exported("yolo", "onnx").parity
    assert report["passed"]
    assert report["file"]["bytes"] < {"fp16": 0.55, "int8": 0.33}[precision] * full["file"]["bytes"]


def test_the_report_has_map_by_class_and_size_and_what_the_file_holds(exported):
    file = exported("yolo", "tflite")
    report = json.loads(file.companions[0].read_text())
    assert set(report["exported"]["by_class"]) == {"circle", "square", "triangle"}
    assert report["checkpoint"]["by_size"]["medium"] > 0.3
    assert report["file"]["inputs"] == [
        {
            "name": "images",
            "shape": [1, 96, 128, 3],
            "type": "int8",
            "scale": pytest.approx(1 / 255),
            "zero_point": -128,
        }
    ]
    assert report["file"]["bytes"] == file.path.stat().st_size and report["file"]["operators"]["CONV_2D"] > 50

import json
import shutil

import pytest
import torch

import detector
from detector.cli.main import main
from detector.exporters import onnx_file, run
from detector.models.checkpoint import Description, write_checkpoint
from tests.support import untrained


def damage_exports(monkeypatch, layer, change):
    write = onnx_file.write_onnx

    def write_damaged(path, network, *rest):
        with torch.no_grad():
            network.get_parameter(layer).add_(change)
        write(path, network, *rest)

    monkeypatch.setattr(onnx_file, "write_onnx", write_damaged)


@pytest.mark.parametrize("labelled", [True, False])
def test_boxes_off_by_a_pixel_fail_and_leave_no_file(trained, shapes, tmp_path, monkeypatch, capsys, labelled):
    damage_exports(monkeypatch, "head.outputs.distances_16.bias", 1 / 35)
    data = shapes if labelled else shutil.copytree(shapes / "images/val", tmp_path / "bare")
    out = tmp_path / "out" / "model.onnx"
    assert main(["export", f"model={trained('gridbox').best}", f"data={data}", f"out={out}"]) == 3
    assert "candidates differ" in capsys.readouterr().err
    assert [each.name for each in out.parent.iterdir()] == ["model.onnx.parity.json"]
    assert json.loads(out.with_name("model.onnx.parity.json").read_text())["passed"] is False


def test_a_failed_export_keeps_the_earlier_file_and_its_report(trained, tmp_path, monkeypatch):
    out = tmp_path / "model.onnx"
    detector.export(model=trained("gridbox"), out=out)
    before = {each: each.read_bytes() for each in tmp_path.iterdir()}
    damage_exports(monkeypatch, "head.outputs.coverage_16.bias", -3)
    with pytest.raises(detector.ParityError, match="untouched"):
        detector.export(model=trained("gridbox"), out=out)
    assert {each: each.read_bytes() for each in before} == before


def test_bad_int8_ranges_fail_and_name_layers_and_the_next_command(trained, tmp_path, monkeypatch):
    calibrate = run.calibrate

    def crushed(*arguments):
        calibration = calibrate(*arguments)
        calibration.ranges.update(
            {name: (0.0, 0.05) for name in calibration.ranges if name.startswith("neck") and "silu" in name}
        )
        return calibration

    monkeypatch.setattr(run, "calibrate", crushed)
    with pytest.raises(detector.ParityError, match=r"(?s)mAP went from.*layers that lose most.*qat=true"):
        detector.export(model=trained("yolo"), out=tmp_path / "model.tflite", calibration_images=4)
    assert not (tmp_path / "model.tflite").exists()


def test_a_checkpoint_that_finds_nothing_proves_nothing(shapes, tmp_path):
    network, card, _ = untrained("yolo", classes=("circle", "square", "triangle"))
    write_checkpoint(tmp_path / "untrained.ckpt", card, Description(network.architecture), network)
    with pytest.raises(detector.ParityError, match="finds nothing"):
        detector.export(model=tmp_path / "untrained.ckpt", data=shapes, out=tmp_path / "model.onnx")


def test_bare_images_are_judged_by_agreement_alone(trained, shapes, tmp_path):
    bare = shutil.copytree(shapes / "images/val", tmp_path / "bare")
    report = detector.export(model=trained("yolo"), data=bare, out=tmp_path / "model.onnx").parity
    assert report["checkpoint"] is None and report["agreement"]["share"] == 1


@pytest.mark.parametrize(("file_format", "precision"), [("onnx", "fp16"), ("onnx", "int8"), ("tflite", "fp16")])
def test_the_smaller_precisions_are_smaller(exported, file_format, precision):
    report, full = exported("yolo", file_format, precision=precision).parity, exported("yolo", "onnx").parity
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

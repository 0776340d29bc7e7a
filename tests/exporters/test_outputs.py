"""An export never replaces a file of the user's, and takes no key that it would ignore."""

import errno
import shutil
from pathlib import Path

import onnx
import pytest

import detector
from detector.exporters import run
from detector.exporters.companions import beside
from tests.exporters.writing import untrained_checkpoint


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return untrained_checkpoint(tmp_path_factory.mktemp("model"), "gridbox")


@pytest.fixture
def export(model):
    return lambda **keys: detector.export(model=model, parity=False, **keys)


def files_in(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir() if each.is_file()}


def test_an_export_that_starts_during_another_takes_another_name(export, tmp_path, monkeypatch):
    inspect, later = run.inspect_file, []

    def start_another(draft):
        monkeypatch.undo()
        later.append(export(out=tmp_path, image_size=32))
        return inspect(draft)

    monkeypatch.setattr(run, "inspect_file", start_another)
    first = export(out=tmp_path)
    assert (first.path.name, later[0].path.name) == ("model.onnx", "model-2.onnx")
    assert [detector.load(each).image_size for each in (first, *later)] == [(64, 96), (32, 32)]


def test_a_named_file_replaces_an_earlier_export_and_its_companions(export, tmp_path):
    export(out=tmp_path / "model.onnx")
    export(out=tmp_path / "model.onnx", target="raw", image_size=32)
    assert list(files_in(tmp_path)) == ["model.onnx"]
    assert detector.load(tmp_path / "model.onnx").image_size == (32, 32)


def test_an_export_that_no_ledger_lists_is_known_by_its_card(export, tmp_path):
    export(out=tmp_path / "model.onnx", precision="fp16")
    shutil.rmtree(tmp_path / ".detector")
    export(out=tmp_path / "model.onnx", image_size=32)
    assert "infer-dims=3;32;32" in beside(tmp_path / "model.onnx", "nvinfer.txt").read_text()


def test_frigates_files_are_known_without_a_ledger_too(export, tmp_path):
    export(out=tmp_path / "model.onnx", target="frigate", image_size=64)
    shutil.rmtree(tmp_path / ".detector")
    export(out=tmp_path / "model.onnx", target="raw")
    assert list(files_in(tmp_path)) == ["model.onnx"]


def test_an_export_of_the_first_release_is_replaced(export, released, tmp_path):
    out = shutil.copyfile(released / "b8d6d99/yolo-int8.onnx", tmp_path / "model.onnx")
    assert detector.load(export(out=out)).card.coder == "gridbox"


@pytest.mark.parametrize("with_ledger", [True, False])
@pytest.mark.parametrize("edited", ["nvinfer.txt", "labels.txt"])
def test_an_edited_companion_is_kept_and_found_before_the_work(export, tmp_path, monkeypatch, edited, with_ledger):
    out = export(out=tmp_path / "model.onnx").path
    with beside(out, edited).open("a") as file:
        file.write("mine\n")
    if not with_ledger:
        shutil.rmtree(tmp_path / ".detector")
    before = files_in(tmp_path)
    monkeypatch.delattr(run, "_writer")
    with pytest.raises(detector.InputError, match=f"{edited}.*not replaced"):
        export(out=out)
    assert files_in(tmp_path) == before


def test_another_programs_model_is_kept(export, tmp_path):
    theirs = onnx.load(export(out=tmp_path / "ours" / "model.onnx").path)
    del theirs.metadata_props[:]
    onnx.save(theirs, tmp_path / "model.onnx")
    before = files_in(tmp_path)
    with pytest.raises(detector.InputError, match="not detector's own"):
        export(out=tmp_path / "model.onnx")
    assert export(out=tmp_path).path.name == "model-2.onnx"
    assert files_in(tmp_path).items() > before.items()


def test_a_full_disk_is_a_message_and_leaves_the_earlier_export_whole(export, tmp_path, monkeypatch):
    export(out=tmp_path / "model.onnx")
    before, write = files_in(tmp_path), Path.write_bytes

    def write_until_full(path, content):
        if path.name.endswith("nvinfer.txt"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(path, content)

    monkeypatch.setattr(Path, "write_bytes", write_until_full)
    with pytest.raises(detector.InputError, match=r"nvinfer\.txt: No space left"):
        export(out=tmp_path / "model.onnx", image_size=32)
    assert files_in(tmp_path) == before


def test_data_is_read_even_where_nothing_needs_it(export, tmp_path, few_shapes):
    with pytest.raises(detector.InputError, match="photos"):
        export(out=tmp_path, data="photos")
    assert export(out=tmp_path, data=few_shapes).path.exists()


@pytest.mark.parametrize(
    ("keys", "refused"),
    [
        ({"format": "tflite", "opset": 17}, "opset"),
        ({"target": "detections", "dynamic": True}, "dynamic"),
        ({"target": "frigate", "dynamic": True}, "dynamic"),
        ({"symmetric": True}, "symmetric"),
        ({"confidence": 0}, "confidence"),
        ({"calibration": "photos"}, "calibration"),
        ({"precision": "fp16", "calibration_images": 32}, "calibration_images"),
        ({"precision": "int8", "input_type": "uint8"}, "input_type"),
    ],
)
def test_a_key_without_effect_is_refused(export, tmp_path, keys, refused):
    with pytest.raises(detector.InputError, match=f"{refused}= would have no effect"):
        export(out=tmp_path, **keys)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"parity": False, "parity.images": 500}, "parity.images= .* turned off"),
        ({"parity": {"enabled": False, "float_agreement": 0.5}}, "parity.float_agreement= .* turned off"),
        ({"parity": {"int8_map_kept": 0.5}}, "needs precision=int8"),
        ({"parity": {"float_map_change": 0.5}, "precision": "int8"}, "needs precision=fp32 or fp16"),
        ({"parity": {"fp16_candidate_error": 0.5}}, "needs precision=fp16"),
        ({"parity": {"size_map_kept": 0.5}}, "needs image_size="),
    ],
)
def test_a_parity_key_without_its_check_is_refused(model, tmp_path, keys, message):
    with pytest.raises(detector.InputError, match=message):
        detector.export(model=model, out=tmp_path, **keys)

import json
import os
import shutil
import subprocess
import sys
import zipfile
from importlib.metadata import packages_distributions, requires

import cv2
import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import detector
from detector.cli.main import main
from detector.core.files import PACKAGE
from detector.core.images import read_image


@pytest.fixture
def model(exported):
    return exported("yolo", "onnx").path


@pytest.fixture
def photos(val_images, tmp_path):
    folder = tmp_path / "photos [a=1, ü]"
    (folder / "inner").mkdir(parents=True)
    for name, image in zip(("a.jpg", "b.JPG", "inner/a.jpg"), val_images, strict=False):
        shutil.copy(image, folder / name)
    return folder


def test_an_unreadable_file_is_reported_and_the_rest_are_done(model, photos, tmp_path, capsys):
    (photos / "broken.jpg").write_text("not an image")
    assert main(["predict", f"model={model}", f"source={photos}", f"out={tmp_path / 'out'}"]) == 2
    assert "broken.jpg" in capsys.readouterr().err
    results = json.loads((tmp_path / "out/detections.json").read_text())
    assert [each["image"] for each in results] == ["a.jpg", "b.JPG", "inner/a.jpg"]
    expected = detector.load(model).predict(photos / "a.jpg")
    np.testing.assert_allclose([each["box"] for each in results[0]["detections"]], expected.boxes, atol=0.01)
    assert read_image(tmp_path / "out/inner/a.jpg").shape == read_image(photos / "inner/a.jpg").shape


def test_drawings_never_replace_the_users_images(model, photos):
    before = (photos / "a.jpg").read_bytes()
    assert main(["predict", f"model={model}", f"source={photos}", f"out={photos}"]) == 2
    assert (photos / "a.jpg").read_bytes() == before


def test_a_video_is_annotated_frame_by_frame(model, val_images, tmp_path):
    writer = cv2.VideoWriter(str(tmp_path / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 12, (256, 192))
    for image in val_images[:7]:
        writer.write(cv2.resize(cv2.imread(str(image)), (256, 192)))
    writer.release()
    outcome = detector.predict(model=model, source=tmp_path / "clip.avi", out=tmp_path / "out")
    drawn = cv2.VideoCapture(str(tmp_path / "out/clip.webm"))
    assert (drawn.get(cv2.CAP_PROP_FRAME_COUNT), drawn.get(cv2.CAP_PROP_FPS)) == (7, 12)
    assert [each["frame"] for each in json.loads((tmp_path / "out/detections.json").read_text())] == list(range(7))
    assert outcome.detections >= 7


def test_evaluate_writes_the_map_that_training_reported(trained, model, shapes, tmp_path):
    assert main(["evaluate", f"model={model}", f"data={shapes}", f"out={tmp_path}"]) == 0
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert (metrics["map"], metrics["map50"]) == pytest.approx((trained("yolo").map, trained("yolo").map50), abs=1e-3)


def test_the_profile_accounts_for_every_parameter(trained, val_images, capsys):
    assert (
        main(
            [
                "benchmark",
                f"model={trained('yolo').best}",
                f"source={val_images[0]}",
                "runs=2",
                "profile=true",
                "precision=[]",
            ]
        )
        == 0
    )
    text = capsys.readouterr().out
    assert "backbone.stem" in text and "1,767,976" in text and "Peak memory" in text


def modules_missing_on_a_device():
    """Top-level modules of every installed package that requirements-device.txt does not bring."""
    lines = (PACKAGE.parent / "requirements-device.txt").read_text().splitlines()
    pending, brought = [Requirement(line) for line in lines if not line.startswith("#")], {"detector"}
    while pending:
        each = pending.pop()
        if canonicalize_name(each.name) not in brought and (not each.marker or each.marker.evaluate({"extra": ""})):
            brought.add(canonicalize_name(each.name))
            pending += map(Requirement, requires(each.name) or [])
    return [
        module for module, owners in packages_distributions().items() if not brought & {*map(canonicalize_name, owners)}
    ]


@pytest.mark.parametrize("file_format", ["onnx", "tflite"])
def test_exports_run_calmly_with_the_device_requirements_alone(exported, photos, few_shapes, tmp_path, file_format):
    missing = modules_missing_on_a_device()
    assert {"torch", "tensorflow", "onnx"} <= set(missing)
    script = f"import sys; sys.modules.update(dict.fromkeys({missing})); from detector.cli.main import run; run()"
    keys = [f"model={exported('yolo', file_format).path}", f"source={photos}", f"out={tmp_path / 'out'}"]
    finished = subprocess.run([sys.executable, "-c", script, "predict", *keys], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert "in 3 images" in finished.stdout

    keys[1] = f"data={few_shapes}"
    finished = subprocess.run([sys.executable, "-c", script, "evaluate", *keys], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (0, "") and (tmp_path / "out/report.html").exists()


def test_the_wheel_trains_and_exports_outside_the_checkout(trained, few_shapes, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=PACKAGE.parent,
        check=True,
    )
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    assert (tmp_path / "site/detector/py.typed").exists()
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/mine.yaml").write_text("# @package _global_\nepochs: 3")
    script = (
        f"import detector; assert detector.__file__.startswith({str(tmp_path)!r});"
        f"run = detector.train(data={str(few_shapes)!r}, weights={str(trained('yolo').best)!r}, epochs=1);"
        "detector.export(model=run); from detector.cli.main import main; assert main(['models']) == 0;"
        "assert main(['train', '-m', '--config-dir=conf', 'experiment=mine,peoplenet', '--cfg=job']) == 0"
    )
    subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "site")},
        check=True,
    )
    assert (tmp_path / "runs/train/best.onnx").exists()

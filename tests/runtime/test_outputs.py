"""What `predict` and `evaluate` read and write, with a model that finds one cat in every image."""

import json
import os
import signal
import struct
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

import detector
from detector.cli.main import main
from detector.core.card import ModelCard
from detector.core.drawing import draw_boxes
from detector.core.images import write_image
from detector.runtime.predictor import Predictor
from tests.runtime.tiny_files import constant_onnx, write_video

CARD = ModelCard(("cat",), (64, 64), "letterbox", "yolo", target="yolov5")
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def model(tmp_path_factory):
    rows = [[[32, 32, 20, 10, 0.9, 1]]]
    return constant_onnx(tmp_path_factory.mktemp("model") / "cat.onnx", {"output0": rows}, card=CARD)


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    for name in "ab":
        write_image(Path(f"photos/{name}.jpg"), np.zeros((64, 64, 3), np.uint8))


def files_here():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def entries(folder="out"):
    return json.loads(Path(folder, "detections.json").read_text())


@pytest.mark.parametrize("is_corrected", [False, True], ids=["hand-made", "corrected"])
@pytest.mark.parametrize(
    "name",
    [
        "b.jpg",
        "clip.webm",
        "detections.json",
        "coco.json",
        "yolo/classes.txt",
        "yolo/labels/b.txt",
        "kitti/labels/clip_000002.txt",
    ],
)
def test_a_users_file_stops_predict_before_any_work(model, name, is_corrected):
    write_video(Path("photos/clip.avi"), 3)
    keys = {"model": model, "source": "photos", "out": "out", "labels": ["coco", "yolo", "kitti"]}
    if is_corrected:
        assert detector.predict(**keys).images == detector.predict(**keys).images == 5
    Path("out", name).parent.mkdir(parents=True, exist_ok=True)
    Path("out", name).write_text("mine")
    before = files_here()
    with pytest.raises(detector.InputError, match=Path(name).name):
        detector.predict(**keys)
    assert files_here() == before


def test_photos_beside_an_earlier_result_are_not_replaced(model):
    Path("other").mkdir()
    write_image(Path("other/a.jpg"), np.full((64, 64, 3), 200, np.uint8))
    detector.predict(model=model, source="other", out="other", draw=False)
    with pytest.raises(detector.InputError, match=r"a\.jpg"):
        detector.predict(model=model, source="photos", out="other")


def test_two_sources_may_not_share_a_result(model):
    write_image(Path("photos/a.png"), np.zeros((64, 64, 3), np.uint8))
    with pytest.raises(detector.InputError, match="under one name"):
        detector.predict(model=model, source="photos", labels=["yolo"])


def test_a_frames_labels_may_not_replace_those_of_an_image(model):
    write_video(Path("photos/clip.avi"), 3)
    Path("photos/a.jpg").rename("photos/clip_000001.jpg")
    assert detector.predict(model=model, source="photos").images == 5
    with pytest.raises(detector.InputError, match=r"clip\.avi and clip_000001\.jpg would be written under one name"):
        detector.predict(model=model, source="photos", labels=["kitti"])


@pytest.mark.parametrize("source", [".", "**/*.jpg", "**"])
def test_our_own_outputs_are_never_input(model, source):
    assert [detector.predict(model=model, source=source).images for _ in range(3)] == [2, 2, 2]


def test_what_is_left_out_is_named(model, capsys):
    for name in ("IMG_1.CR2", "notes.txt"):
        Path("photos", name).touch()
    assert detector.predict(model=model, source="photos").left_out == [Path("IMG_1.CR2"), Path("notes.txt")]
    assert "IMG_1.CR2" in capsys.readouterr().out


def test_a_font_needs_drawings(model):
    with pytest.raises(detector.InputError, match="font= has no effect"):
        detector.predict(model=model, source="photos", draw=False, font="mine.ttf")


def test_the_builtin_font_has_latin_and_cyrillic():
    def drawn(label):
        return draw_boxes(
            np.zeros((64, 64, 3), np.uint8), np.array([[5, 30, 50, 60]]), np.array([0]), [label]
        ).tobytes()

    letters = "aéłőжщїё\N{SNOWMAN}"  # the last is missing, and so shows what a missing one looks like
    assert len({drawn(letter) for letter in letters}) == len(letters)


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("source", ["clip.avi", "photos"])
def test_a_signal_keeps_the_results_and_fails(model, monkeypatch, number, source):
    write_video(Path("clip.avi"), 200)
    for index in range(200):
        os.link("photos/a.jpg", f"photos/{index}.jpg")
    handlers, detect, calls = [signal.getsignal(number)], Predictor.detect, iter(range(1000))

    def detect_then_signal(*arguments):
        if next(calls) == 5:
            os.kill(os.getpid(), number)
        return detect(*arguments)

    monkeypatch.setattr(Predictor, "detect", detect_then_signal)
    assert main(["predict", f"model={model}", f"source={source}", "out=out", "labels=coco"]) == 128 + number
    assert 5 <= len(entries()) == len(json.loads(Path("out/coco.json").read_text())["images"]) < 200
    if source == "clip.avi":
        assert cv2.VideoCapture("out/clip.webm").get(cv2.CAP_PROP_FRAME_COUNT) == len(entries())
    assert [signal.getsignal(number)] == handlers


@posix_only
@pytest.mark.parametrize("missing_bytes", [30, 20_000])
def test_a_video_that_does_not_fit_on_the_disk_is_an_error(model, missing_bytes):
    import resource

    detector.predict(model=model, source=write_video(Path("clip.avi")), out="whole")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (Path("whole/clip.webm").stat().st_size - missing_bytes, usual[1]))
    try:
        with pytest.raises(detector.InputError, match=r"Cannot write .*clip\.webm to its end"):
            detector.predict(model=model, source="clip.avi", out="out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert len(entries()) > 10


def overwrite(path, marker, offset, value):
    content = bytearray(path.read_bytes())
    start = content.index(marker) + offset
    content[start : start + len(value)] = value
    path.write_bytes(content)


def test_an_mkv_that_lasts_longer_than_its_frames_is_intact(model):
    overwrite(write_video(Path("clip.mkv")), b"\x44\x89\x88", 3, struct.pack(">d", 2000))  # its duration
    assert detector.predict(model=model, source="clip.mkv", draw=False).images == 25


def test_an_mp4_that_an_editor_trimmed_is_intact(model):
    path = write_video(Path("clip.mp4"), 50)
    overwrite(path, b"elst", 12, struct.pack(">I", 1000))  # it plays one second of the two
    overwrite(path, b"mvhd", 20, struct.pack(">I", 1000))
    assert detector.predict(model=model, source=path, draw=False).images == 25


@pytest.mark.parametrize("name", ["clip.mkv", "clip.avi", "clip.mp4"])
@pytest.mark.parametrize("damage", ["cut", "zeroed"])
def test_a_damaged_video_is_reported(model, name, damage):
    content = write_video(Path(name), 50).read_bytes()
    half = len(content) // 2
    Path(name).write_bytes(content[:half] if damage == "cut" else content[:half].ljust(len(content), b"\0"))
    with pytest.raises(detector.InputError, match=name):
        detector.predict(model=model, source=name, draw=False)


def test_predict_leaves_the_process_as_it_was(model, monkeypatch):
    monkeypatch.delenv("OPENCV_FFMPEG_LOGLEVEL", raising=False)
    before = dict(os.environ)
    detector.predict(model=model, source=write_video(Path("clip.avi"), 3))
    assert dict(os.environ) == before


@pytest.fixture
def crowd():
    """A dataset of 400 dots in an image, and a model that finds them all, faintly."""
    centres = [(2 + 3 * column, 2 + 3 * row) for row in range(20) for column in range(20)]
    for split in ("train", "val"):
        Path("crowd", split).mkdir(parents=True)
        write_image(Path("crowd", split, "a.png"), np.full((64, 64, 3), 50 * len(split), np.uint8))
        Path("crowd", split, "a.txt").write_text(
            "".join(f"0 {x / 64} {y / 64} {2 / 64} {2 / 64}\n" for x, y in centres)
        )
    Path("crowd/classes.txt").write_text("cat\n")
    rows = [[(x, y, 2, 2, 0.1, 1, 0) for x, y in centres]]
    card = ModelCard(("cat", "dog"), (64, 64), "letterbox", "yolo", target="yolov5")
    return {"data": "crowd", "model": constant_onnx(Path("crowd.onnx"), {"output0": rows}, card=card)}


def test_evaluate_makes_room_for_a_dense_scene_unless_told_otherwise(crowd):
    assert detector.evaluate(**crowd).map == pytest.approx(1)
    assert detector.evaluate(**crowd, max_detections=200).map == pytest.approx(0.5, abs=0.01)


def test_one_classes_confidence_leaves_the_others_at_evaluations_own(crowd):
    assert detector.evaluate(**crowd, confidence={"dog": 0.5}).map == pytest.approx(1)


def test_classes_without_a_label_get_no_map(crowd):
    with pytest.raises(detector.InputError, match="no objects of any class that classes= names"):
        detector.evaluate(**crowd, classes=["dog"])


def test_evaluate_keeps_a_users_metrics_file(crowd):
    Path("metrics.json").write_text("mine")
    with pytest.raises(detector.InputError, match=r"metrics\.json"):
        detector.evaluate(**crowd, out=".")
    assert Path("metrics.json").read_text() == "mine"

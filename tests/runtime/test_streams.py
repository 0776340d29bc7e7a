"""Videos, URLs and cameras, with a model that finds one cat in every image. No test depends on how fast it runs."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from contextlib import closing
from pathlib import Path
from unittest.mock import Mock

import cv2
import numpy as np
import pytest

import detector
from detector.cli.main import main
from detector.cli.sweep import combinations
from detector.core import growing
from detector.core.card import ModelCard
from detector.core.images import encode_image, write_image
from detector.core.outputs import Outputs
from detector.core.urls import shown
from detector.runtime.io import web, webm
from detector.runtime.io.addresses import Address
from detector.runtime.io.containers import is_whole_matroska
from detector.runtime.io.sources import VIDEO_SUFFIXES
from detector.runtime.predictor import Predictor
from tests.runtime.cameras import PASSWORD, TOKEN, WebCamera, number_in, numbered_frame, wait_until
from tests.runtime.tiny_files import constant_onnx, write_video

CARD = ModelCard(("cat",), (64, 64), "letterbox", "yolo", target="yolov5")


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    rows = [[[32, 32, 20, 10, 0.9, 1]]]
    return constant_onnx(tmp_path_factory.mktemp("model") / "cat.onnx", {"output0": rows}, card=CARD)


@pytest.fixture(scope="module")
def model(file):
    return detector.load(file)


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture
def camera():
    with closing(WebCamera()) as server:
        yield server


def entries(name="detections.json"):
    return json.loads(Path("out", name).read_text())


def has_no_secret(text):
    return not any(secret in text for secret in (PASSWORD[:4], "t,pw", TOKEN))


def write_timed_video(path, times):
    with webm.webm_writer(Outputs(Path()), Path(path), (48, 128), None) as writer:
        for number, seconds in enumerate(times):
            writer.add(webm.encode_frame(numbered_frame(number), (48, 128)), seconds)


def test_a_recording_gives_every_frame_with_its_image_number_and_time(model):
    times = [0, 0.04, 0.05, 0.5, 2.25, 2.3]
    write_timed_video("clip.webm", times)
    results = list(model.predict_stream("clip.webm"))
    assert [(each.frame, each.time, number_in(each.image)) for each in results] == [
        (number, seconds, number) for number, seconds in enumerate(times)
    ]
    assert results[0].names == ["cat"] and results[0].track_ids is None


def test_a_drawn_video_keeps_uneven_times(file, model, monkeypatch):
    monkeypatch.setattr(webm, "MOST_CUES", 4)
    times = [0, 0.04, 0.05, 1.5, 3, 4.5, 6, 7.5, 60.001]
    write_timed_video("clip.webm", times)
    detector.predict(model=file, source="clip.webm", out="out")
    assert [each["time"] for each in entries()] == times
    assert [(each.time, number_in(each.image)) for each in model.predict_stream("out/clip.webm")] == [
        (seconds, number) for number, seconds in enumerate(times)
    ]


def test_containers_are_read_and_other_files_are_named(file, model, capsys):
    Path("in").mkdir()
    for name, codec in {"a.ts": "mpg2", "b.flv": "FLV1", "c.mjpeg": "MJPG", "d.nut": "mp4v"}.items():
        write_video(Path("in", name), 5, codec)
    Path("in/code.ts").write_text("const G = 1;\n" * 100)
    write_video(Path("in/e.avi"), 5).rename("in/e.recording")
    outcome = detector.predict(model=file, source="in", draw=False)
    assert outcome.images == 20 and outcome.left_out == [Path("code.ts"), Path("e.recording")]
    assert "e.recording" in capsys.readouterr().out
    assert len(list(model.predict_stream("in/e.recording"))) == 5


def test_options_that_change_between_calls_take_effect(model):
    image, confidence = np.zeros((64, 64, 3), np.uint8), {"cat": 0.5}
    assert len(model.predict(image, confidence=confidence)) == 1
    confidence["cat"] = 0.95
    assert len(model.predict(image, confidence=confidence)) == 0 and len(model.predict(image)) == 1


def test_videos_whose_names_differ_only_in_suffix_each_get_their_outputs(file):
    Path("in").mkdir()
    for name in ("clip.avi", "clip.mp4", "v1.2.mp4"):
        write_video(Path("in", name), 2)
    detector.predict(model=file, source="in", out="out", track=True)
    for folder, suffix in (("out", ".webm"), ("out/tracks", ".txt")):
        assert {path.stem for path in Path(folder).glob(f"*{suffix}")} == {"clip.avi", "clip.mp4", "v1.2"}


def test_a_phones_video_is_turned_upright(model):
    content = write_video(Path("clip.mp4"), 2).read_bytes()
    matrix = content.index(b"tkhd") + 44
    quarter_turn = np.array([0, 1 << 16, 0, -1 << 16, 0], ">i4").tobytes()
    Path("clip.mp4").write_bytes(content[:matrix] + quarter_turn + content[matrix + len(quarter_turn) :])
    assert [found.image.shape for found in model.predict_stream("clip.mp4")] == [(64, 48, 3)] * 2


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_pipe_that_brings_no_frame_is_an_error(model):
    os.mkfifo("pipe")
    header = b"YUV4MPEG2 W64 H48 F25:1 Ip A1:1 C420\n"
    threading.Thread(target=Path("pipe").write_bytes, args=(header,), daemon=True).start()
    with pytest.raises(detector.InputError, match="only 0 frames"):
        list(model.predict_stream("pipe"))


def test_a_cameras_drawn_video_leaves_room_on_the_disk_and_detection_goes_on(file, monkeypatch, capfd):
    def read():  # each frame is taken before the next comes
        wait_until(lambda: len(detected) == device.read.call_count - 1)
        return True, numbered_frame(0) if len(detected) < 4 else None

    detected, detect = [], Predictor.detect
    monkeypatch.setattr(Predictor, "detect", lambda *given: detected.append(1) or detect(*given))
    device = Mock(**{"get.return_value": -1, "read.side_effect": read})
    monkeypatch.setattr(cv2, "VideoCapture", Mock(return_value=device))
    monkeypatch.setattr(shutil, "disk_usage", lambda _: Mock(free=1))
    with pytest.raises(detector.InputError, match="was lost"):
        detector.predict(model=file, source=0, out="out", reconnect=0)
    assert Path("out/camera-0.webm").read_bytes().count(webm.CLUSTER.to_bytes(4)) == 1 and len(entries()) == 4
    assert "".join(capfd.readouterr()).count("Detection goes on") == 1


def test_a_url_is_no_folder_to_write_in(file):
    with pytest.raises(detector.InputError, match="out= takes a folder") as caught:
        detector.predict(model=file, source=write_video(Path("clip.avi"), 1), out=f"rtsp://me:{PASSWORD}@host/drawn")
    assert has_no_secret(str(caught.value)) and [path.name for path in Path().iterdir()] == ["clip.avi"]


def test_a_printed_config_shows_no_secret_of_a_list_or_a_file(capsys):
    url = f"rtsp://me:{PASSWORD[:4]}@host/live"
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/door.yaml").write_text(f"# @package _global_\nsource: {url}\n")
    for words in ([f"source=[{url},{url}]"], ["--config-dir", "mine", "+experiment=door"]):
        assert main(["predict", *words, "--cfg", "job"]) == 0
        assert "***@host" in (printed := capsys.readouterr().out) and has_no_secret(printed)


def test_a_text_file_is_not_a_video(model):
    Path("notes.txt").write_text("Some words.\n" * 500)
    with pytest.raises(detector.InputError, match=r"Cannot read the image notes\.txt"):
        list(model.predict_stream("notes.txt"))


def test_predict_on_a_video_points_to_predict_stream(model, camera):
    for source in (write_video(Path("clip.avi"), 1), camera.url("live")):
        with pytest.raises(detector.InputError, match="predict_stream"):
            model.predict(source)


def test_an_image_over_the_tile_limit_does_not_end_the_run(model):
    Path("in").mkdir()
    for name, side in {"a": 16, "b": 600, "c": 16}.items():
        write_image(Path(f"in/{name}.png"), np.zeros((side, side, 3), np.uint8))
    done = []
    with pytest.raises(detector.InputError, match=r"b\.png: .* over 4096 tiles"):
        done.extend(Path(found.source).stem for found in model.predict_stream("in", tile_scale=8))
    assert done == ["a", "c"]


def test_tracks_reach_the_results_a_mot_file_and_the_counts(file, capsys):
    Path("in/frames").mkdir(parents=True)
    write_video(Path("in/clip.avi"), 6)
    for number in range(8, 12):
        write_image(Path(f"in/frames/{number}.png"), np.zeros((64, 64, 3), np.uint8))
    outcome = detector.predict(model=file, source="in", out="out", track=True)
    assert [each["image"] for each in entries()[:4]] == [f"frames/{number}.png" for number in range(8, 12)]
    assert {box["track_id"] for each in entries() for box in each["detections"]} == {1}
    rows = np.loadtxt("out/tracks/clip.txt", delimiter=",")
    np.testing.assert_allclose(rows, [[frame, 1, 22, 19, 20, 10, 0.9, -1, -1, -1] for frame in range(1, 7)])
    assert entries("counts.json") == [{"source": name, "counts": {"cat": 1}} for name in ("frames", "clip.avi")]
    assert outcome.counts == {"cat": 2} and "2 cat" in capsys.readouterr().out


@pytest.mark.parametrize("key", ["timeout", "reconnect"])
def test_a_file_takes_no_key_of_a_camera(model, key):
    with pytest.raises(detector.InputError, match=f"{key}= has no effect"):
        model.predict_stream(write_video(Path("clip.avi"), 1), **{key: 3})


def test_a_download_cannot_reconnect(model, camera):
    camera.files["clip.avi"] = write_video(Path("clip.avi"), 1).read_bytes()
    with pytest.raises(detector.InputError, match="reconnect= has no effect"):
        model.predict_stream(camera.url("clip.avi"), reconnect=3)


def test_an_image_at_a_url(file, model, camera):
    camera.files["snapshot"] = encode_image(Path("a.png"), numbered_frame(5))
    assert number_in(model.predict(camera.url("snapshot")).image) == 5
    assert detector.predict(model=file, source=camera.url("snapshot"), out="out").images == 1
    assert Path(f"out/127.0.0.1-{camera.server_port}.jpg").is_file()


@pytest.mark.parametrize(
    ("name", "codec", "server"), [("a.mp4", "mp4v", "plain"), ("a.ts", "mpg2", "no length"), ("a.ts", "mpg2", "large")]
)
def test_a_recording_at_a_url_loses_no_frame(model, camera, monkeypatch, name, codec, server):
    camera.files[name], camera.states_length = write_video(Path(name), 40, codec).read_bytes(), server != "no length"
    monkeypatch.setattr(web, "TRIAL_SECONDS", 60)
    if server == "large":
        monkeypatch.setattr(web, "STREAMED_ABOVE", 0)
        camera.headers = {"Accept-Ranges": "bytes"}
    assert [time.sleep(0.002) or found.frame for found in model.predict_stream(camera.url(name))] == list(range(40))


@pytest.mark.parametrize(("box", "is_live"), [(b"mvex", True), (b"mvhd", None)])
def test_an_mp4_that_keeps_coming_is_live_if_it_comes_in_fragments(camera, monkeypatch, box, is_live):
    camera.files["a.mp4"], camera.states_length = b"\0\0\0\x10moov\0\0\0\x08" + box, False
    monkeypatch.setattr(web, "TRIAL_SECONDS", -1)
    assert web.fetch(Address.parse(camera.url("a.mp4")), Path("a.mp4"), 60).is_live is is_live


def test_a_slow_loop_gets_the_newest_frame_and_leaving_it_frees_the_camera(model, camera):
    for turn, found in enumerate(model.predict_stream(camera.url("live"))):
        sent = camera.sent
        if not turn:
            first = number_in(found.image)
        elif number_in(found.image) - first > 10 * turn:  # a queue would give one more at each turn
            break
        assert turn < 50
        wait_until(lambda sent=sent: camera.sent > sent + 25)
    assert found.frame == number_in(found.image) - first and found.time > 0
    wait_until(lambda: not camera.viewers)


def test_a_lost_camera_comes_back(model, camera, capfd):
    with closing(model.predict_stream(camera.url("live"))) as stream:
        before = next(stream)
        camera.is_on = False
        wait_until(lambda: not camera.viewers)
        lost_at, camera.is_on = camera.sent, True
        after = next(found for found in stream if number_in(found.image) >= lost_at)
    assert after.time > before.time and after.frame > before.frame
    printed = capfd.readouterr().err
    assert "Trying to reconnect" in printed and has_no_secret(printed)


def test_a_camera_that_freezes_times_out(model, camera):
    with pytest.raises(detector.InputError, match="did not come back within reconnect=0"):
        for _ in model.predict_stream(camera.url("live"), timeout=4, reconnect=0):
            camera.is_frozen = True


def test_a_local_camera_is_read_in_a_thread_that_ends_with_the_loop(model, monkeypatch):
    def read():
        time.sleep(0.005)
        return True, numbered_frame(0)

    device, threads = Mock(**{"get.return_value": -1, "read.side_effect": read}), threading.active_count()
    monkeypatch.setattr(cv2, "VideoCapture", opener := Mock(return_value=device))
    for source, expected in ((1, 1), (os.devnull, os.devnull)):
        for _ in model.predict_stream(source):
            break
        opener.assert_called_with(expected)
    assert device.release.call_count == 2 and threading.active_count() <= threads


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 0)])
def test_a_killed_run_leaves_whole_files_and_no_secret(file, model, camera, number, status):
    def has_results():
        counts = Path("out/counts.json")
        return counts.exists() and b"cat" in counts.read_bytes() and Path("out/detections.json").stat().st_size > 10_000

    words = ["predict", f"model={file}", f"source={camera.url('live')}", "out=out", "track=true"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENCV_FFMPEG_DEBUG": "1"}
    command = [sys.executable, "-m", "detector", *words]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            wait_until(has_results)
            assert main(words) == 2  # the folder is in use
        finally:
            process.send_signal(number)
        assert has_no_secret(process.communicate()[0].decode()) and process.returncode == status
    wait_until(lambda: not camera.viewers)

    (drawn,) = Path("out").glob("*.webm")
    times = [found.time for found in model.predict_stream(drawn)]
    shared = min(len(times), len(entries()))
    assert shared > 1 and entries("counts.json")[0]["counts"]["cat"] >= 1
    np.testing.assert_allclose(times[:shared], [each["time"] for each in entries()[:shared]], atol=0.02)
    for path in Path().rglob("*"):
        assert has_no_secret(str(path)) and (path.is_dir() or has_no_secret(path.read_text(errors="replace")))


def test_a_growing_file_is_ours_until_someone_changes_it(monkeypatch):
    monkeypatch.setattr(growing, "FLUSH_SECONDS", 0)
    path = Path("clip.webm")
    with webm.webm_writer(Outputs(Path()), path, (48, 128), 25) as writer:
        writer.add(webm.encode_frame(numbered_frame(0, height=96), (48, 128)), 0)
        assert is_whole_matroska(path) and cv2.VideoCapture(str(path)).read()[1].shape == (48, 128, 3)
        assert Outputs(Path()).is_ours(path)
        with path.open("ab") as file:
            file.write(b"mine")
        assert not Outputs(Path()).is_ours(path)


def test_no_failure_shows_a_secret(file, model, camera, capfd):
    camera.files |= {"page": b"<html>", "broken.jpg": b"not an image", "list.m3u8": b"#EXTM3U\n"}
    sources = {
        camera.url("live", password=PASSWORD + "/x"): "where the password ends",
        camera.url("live", password="s3cr#/?"): "status 401",
        camera.url("none"): "status 404",
        camera.url("silent"): "raise timeout=",
        camera.url("page"): "web page",
        camera.url("broken.jpg"): r"Cannot read the image http://\*\*\*@127",
        camera.url("list.m3u8"): "cannot be opened as a video",
        camera.url("silent").replace("http", "rtsp"): "cannot be opened as a video",
        camera.url("live").replace("http", "htp"): "A URL starts with",
        camera.url("live").removeprefix("http://"): "does not exist",
    }
    for source, message in sources.items():
        with pytest.raises(detector.InputError, match=message) as caught:
            list(model.predict_stream(source, timeout=0.2 if "silent" in source else None))
        assert has_no_secret("".join(traceback.format_exception(caught.value)))
    url = camera.url("live")
    assert main(["predict", url]) == main(["predict", f"model={url}", "source=builtin"]) == 2
    assert main(["predict", f"source={url}", "--cfg", "job"]) == 0
    assert main(["predict", f"source={url},{url}2", "--cfg", "job", "-m"]) == 0
    assert has_no_secret("".join(capfd.readouterr()))
    assert [run["source"] for run in combinations("predict", {"source": f"{url},{url}"})] == [url, url]


@pytest.mark.parametrize(
    ("url", "as_shown", "name"),
    [
        ("rtsp://me:pw@cam:554/live/1", "rtsp://***@cam:554/live/1", "cam-554.webm"),
        ("rtsp://me:p/w#@cam/live", "rtsp://***@cam/live", "cam.webm"),
        ("rtsp://cam/user=me&password=pw&channel=1.mp4", "rtsp://cam/***", "cam.webm"),
        ("https://site/my%20clip.mp4?key=a/b.mp4", "https://site/my%20clip.mp4?***", "my-clip.mp4"),
        ("https://site/..%2F..%2Fclip.mp4", "https://site/..%2F..%2Fclip.mp4", "clip.mp4"),
        ("https://site/v?mail=a@b.org&key=pw", "https://***", "stream.webm"),
        ("http://[::1]:80/a#pw", "http://[::1]:80/a#***", "1-80.webm"),
    ],
)
def test_a_url_as_it_is_shown_and_named(url, as_shown, name):
    address = Address.parse(url)
    assert str(address) == shown(as_shown) == as_shown and "pw" not in repr(address)
    assert address.file_name(VIDEO_SUFFIXES, ".webm") == Path(name)

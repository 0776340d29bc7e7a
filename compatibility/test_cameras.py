"""A real RTSP server, FFmpeg's containers and Chromium. They need mediamtx, ffmpeg and chromium on the PATH."""

import base64
import json
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import cv2
import numpy as np
import pytest

import detector
from detector.core.card import ModelCard
from detector.runtime.io.webm import WebmWriter
from tests.runtime.cameras import number_in, numbered_frame, wait_until
from tests.runtime.tiny_files import constant_onnx

RATE, KEY_FRAME_INTERVAL = 30, 60
RAW_FRAMES = ("-v", "error", "-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "128x48", "-r", str(RATE), "-i", "-")
H264 = ("-c:v", "libx264", "-pix_fmt", "yuv420p")


def found_on_path(name):
    return shutil.which(name) or pytest.skip(f"{name} is not on the PATH")


@pytest.fixture
def file(tmp_path):
    card = ModelCard(("cat",), (64, 64), "letterbox", "yolo", target="yolov5")
    return constant_onnx(tmp_path / "cat.onnx", {"output0": [[[32, 30, 20, 6, 0.9, 1]]]}, card=card)


def encode(path, count, *options):
    frames = b"".join(numbered_frame(number).tobytes() for number in range(count))
    subprocess.run([found_on_path("ffmpeg"), *RAW_FRAMES, *options, path], input=frames, check=True)
    return path


class RtspCamera:
    """mediamtx on loopback, fed by ffmpeg. It notes when it gives ffmpeg each frame."""

    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.url, self.taken_at = f"rtsp://admin:s3cret@127.0.0.1:{self.port}/door", []
        user = {"user": "admin", "pass": "s3cret", "permissions": [{"action": "publish"}, {"action": "read"}]}
        settings = {"rtspAddress": f"127.0.0.1:{self.port}", "rtspTransports": ["tcp"], "authInternalUsers": [user]}
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False) | {"paths": {"door": {}}}
        self._config, self._log = folder / "mediamtx.yml", folder / "mediamtx.log"
        self._config.write_text(json.dumps(settings))

    def start(self):
        """Gives the moment at which the server was started. It returns once the stream is there."""
        self._running, started = ExitStack(), time.monotonic()
        with self._log.open("w") as log:
            self._launch(found_on_path("mediamtx"), self._config, stdout=log)
        wait_until(lambda: "listener opened" in self._log.read_text())
        live = "-tune", "zerolatency", "-g", str(KEY_FRAME_INTERVAL), "-f", "rtsp", "-rtsp_transport", "tcp", self.url
        ffmpeg = self._launch(found_on_path("ffmpeg"), "-probesize", "32", *RAW_FRAMES, *H264, *live)
        threading.Thread(target=self._feed, args=(ffmpeg.stdin,), daemon=True).start()
        wait_until(lambda: "is publishing" in self._log.read_text())
        return started

    def close(self):
        self._running.close()

    def _launch(self, *command, stdout=None):
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=stdout, stderr=subprocess.DEVNULL, bufsize=0)
        self._running.callback(process.wait)
        self._running.callback(process.kill)
        return process

    def _feed(self, pipe):
        due = time.monotonic()
        with suppress(BrokenPipeError), pipe:
            while True:
                due += 1 / RATE
                time.sleep(max(0, due - time.monotonic()))
                self.taken_at.append(time.monotonic())
                pipe.write(numbered_frame(len(self.taken_at) - 1).tobytes())


def test_a_slow_model_keeps_up_with_rtsp_and_outlives_its_server(file, tmp_path, record_property, capfd):
    model = detector.load(file)
    run = model.backend.run
    model.backend.run = lambda canvases: time.sleep(3 / RATE) or run(canvases)

    def delays(stream, seconds):
        end, measured = time.monotonic() + seconds, []
        while time.monotonic() < end:
            number = number_in(next(stream).image)
            measured.append(time.monotonic() - camera.taken_at[number])
        return np.array(measured)

    with closing(RtspCamera(tmp_path)) as camera:
        camera.start()
        with closing(model.predict_stream(camera.url, track=True)) as stream:
            behind = delays(stream, 120)
            camera.close()
            time.sleep(3)
            lost_at, restarted = len(camera.taken_at), camera.start()
            next(found for found in stream if number_in(found.image) >= lost_at)
            resumed = time.monotonic() - restarted
            afterwards = delays(stream, 5)
        with pytest.raises(detector.InputError, match="password") as refusal:
            next(model.predict_stream(camera.url.replace("s3cret", "s3cret2")))
    record_property("behind", f"median {np.median(behind):.3f} s, most {behind.max():.3f} s, in {len(behind)} frames")
    record_property(
        "resumed", f"{resumed:.1f} s after the server's start, then at most {afterwards.max():.3f} s behind"
    )
    assert max(behind.max(), afterwards.max()) < 0.5 and resumed < 5
    assert "s3cret" not in "".join(capfd.readouterr()) + str(refusal.value)


CONTAINERS = {
    **dict.fromkeys(("mp4", "mov", "mkv", "ts", "m2ts", "flv", "avi", "nut", "h264", "3gp", "ismv"), H264),
    **dict.fromkeys(("mpg", "vob", "m2v", "mxf", "webm", "mjpeg", "ivf", "wtv"), ()),
    "wmv": ("-c:v", "wmv2", "-g", "1"),
    "y4m": ("-pix_fmt", "yuv420p"),
    "hevc": ("-pix_fmt", "yuv420p", "-x265-params", "log-level=none"),
}


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_a_container_gives_every_frame(file, tmp_path, suffix):
    encode(tmp_path / f"clip.{suffix}", 45, *CONTAINERS[suffix])
    results = list(detector.load(file).predict_stream(tmp_path / f"*.{suffix}"))
    assert [number_in(found.image) for found in results] == list(range(45))
    if suffix not in ("mjpeg", "h264", "hevc", "m2v"):  # these hold no times
        np.testing.assert_allclose([found.time for found in results], np.arange(45) / RATE, atol=0.002)


@pytest.mark.parametrize("is_finished", [True, False], ids=["whole", "killed"])
def test_chromium_plays_a_drawn_video_at_the_sources_times(file, tmp_path, monkeypatch, is_finished):
    uneven = "-vf", "select='lt(n,15)+not(mod(n,10))'", "-fps_mode", "vfr"
    clip, numbers = encode(tmp_path / "clip.mp4", 91, *uneven, *H264), [*range(15), *range(20, 91, 10)]
    if not is_finished:  # as a kill leaves it: without an index, and with the duration of the last flush
        monkeypatch.setattr("detector.core.growing.FLUSH_SECONDS", 0)
        monkeypatch.setattr(WebmWriter, "finish", lambda _: None)
    detector.predict(model=file, source=clip, out=tmp_path / "out", track=True)

    played = play(tmp_path / "out/clip.webm", tmp_path / "profile")
    assert played.get("error") is None and played["decoded"] == len(numbers)
    assert played["duration"] == pytest.approx(3, abs=0.2)
    assert len(played["times"]) > 5 and {round(RATE * each, 1) for each in played["times"]} <= set(numbers)
    middle = cv2.imdecode(np.frombuffer(base64.b64decode(played["middle"]), np.uint8), cv2.IMREAD_COLOR)[..., ::-1]
    drawn = next(found for found in detector.load(file).predict_stream(clip, track=True) if found.time > 1.3).draw()
    assert number_in(middle) == 40 and np.abs(middle.astype(int) - drawn).mean() < 5


def play(video, profile):
    page = f"{(Path(__file__).parent / 'programs/player.html').as_uri()}#{video.as_uri()}"
    offline = "--disable-background-networking", "--disable-component-update", "--host-resolver-rules=MAP * ~NOTFOUND"
    flags = "--headless", "--no-sandbox", "--allow-file-access-from-files", "--enable-logging=stderr", *offline
    command = [found_on_path("chromium"), *flags, f"--user-data-dir={profile}", page]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as browser:
        watchdog = threading.Timer(90, browser.terminate)
        watchdog.start()
        result = next((match[1] for line in browser.stderr if (match := re.search(r"RESULT ([\w+/=]+)", line))), None)
        watchdog.cancel()
        browser.terminate()
    assert result, "the video did not play to its end"
    return json.loads(base64.b64decode(result))

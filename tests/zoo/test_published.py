import hashlib
import re
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import detector
from detector.api.train_config import DEFAULT_START, train_config
from detector.cli.main import main
from detector.zoo import download
from detector.zoo.catalogue import catalogue, find_published
from detector.zoo.download import fetch
from detector.zoo.model_files import model_file, portable

CONTENT = bytes(range(256)) * 1000
MODEL = replace(find_published("yolox-nano"), sha256=hashlib.sha256(CONTENT).hexdigest())


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "cache/detector/weights"


@pytest.fixture
def server(tmp_path, monkeypatch):
    """A loopback stand-in for the releases' host, with its `file` and the `requests` that it has answered."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *_):
            self.server.requests.append(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path / "host")) as server:
        server.requests, server.file = [], tmp_path / "host" / MODEL.address
        server.file.parent.mkdir(parents=True)
        server.file.write_bytes(CONTENT)
        monkeypatch.setenv("DETECTOR_MIRROR", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_file_is_downloaded_once_however_many_ask_and_again_if_damaged(server, capsys):
    with ThreadPoolExecutor(4) as pool:
        (file,) = set(pool.map(fetch, [replace(MODEL, licence="Unlicense")] * 4))
    assert file.read_bytes() == CONTENT and len(server.requests) == 1
    assert "Unlicense" in capsys.readouterr().out
    file.write_bytes(CONTENT[:-1])
    assert fetch(MODEL).read_bytes() == CONTENT


@pytest.mark.parametrize(("spoil", "cause"), [(lambda file: file.write_bytes(b"x"), "SHA-256"), (Path.unlink, "404")])
def test_a_bad_download_is_refused_and_leaves_nothing(server, cache, spoil, cause):
    spoil(server.file)
    with pytest.raises(detector.InputError, match=f"(?s){cause}.*DETECTOR_WEIGHTS"):
        fetch(MODEL)
    assert not [file for file in cache.iterdir() if file.suffix != ".lock"]


def test_a_silent_host_times_out(monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", 0.05)
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(detector.InputError, match="timed out"):
        monkeypatch.setenv("DETECTOR_MIRROR", f"http://127.0.0.1:{silent.getsockname()[1]}")
        fetch(MODEL)


def test_a_file_wins_over_the_users_folder_which_wins_over_a_download(tmp_path, monkeypatch):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/yolo11n.pt").write_text("taken as it is")
    monkeypatch.setenv("DETECTOR_WEIGHTS", str(tmp_path / "own"))
    assert model_file(Path("yolo11n")) == model_file(Path("yolo11n.pt")) == tmp_path / "own/yolo11n.pt"
    assert portable(Path("yolo11n.pt")) == "yolo11n"
    Path("yolo11n.pt").write_text("the user's")
    assert model_file(Path("yolo11n.pt")) == Path("yolo11n.pt")
    assert portable(Path("yolo11n.pt")) == str(tmp_path / "yolo11n.pt")
    with pytest.raises(detector.InputError, match="Did you mean yolox-nano"):
        model_file(Path("yolox_nano"))
    with pytest.raises(detector.InputError, match="does not exist"):
        model_file(Path("elsewhere/yolo11n.pt"))


def test_the_published_yolov5n_passes_its_pin_and_loads_by_name(server, shared_data, tmp_path, capsys):
    served = tmp_path / "host" / find_published("yolov5n").address
    served.parent.mkdir(parents=True)
    served.symlink_to(shared_data / "weights/yolov5n.pt")
    assert detector.load("yolov5n").class_names[0] == "person"
    assert main(["models"]) == 0
    table = capsys.readouterr().out
    assert re.search(r"yolov5n .* 28.0 .*AGPL-3.0 +yes", table) and re.search(r"yolov5s .* no", table)


def test_the_default_start_is_a_permissive_detector_that_any_head_can_sit_on(shared_data, monkeypatch):
    monkeypatch.setenv("DETECTOR_WEIGHTS", str(shared_data / "weights"))
    assert find_published(DEFAULT_START).licence == "Apache-2.0"
    default, source = train_config({"data": "photos"})
    assert (default["weights"], default["head"]["name"], source.path.name) == ("yolox-nano", "yolox", "yolox_nano.onnx")
    other, _ = train_config({"data": "photos", "head": "gridbox"})
    assert other["head"]["name"] == "gridbox"
    assert (other["backbone"], other["neck"]) == (default["backbone"], default["neck"])


def test_without_the_default_start_a_run_says_so_and_its_repeat_does_not_try_again(capsys):
    config, source = train_config({"data": "photos"})
    assert "ImageNet backbone instead" in capsys.readouterr().err
    assert (config["weights"], source) == (None, None) and config["backbone"]["name"].startswith("mobilenetv2")
    assert train_config(config)[0]["backbone"] == config["backbone"] and not capsys.readouterr().err


@pytest.mark.parametrize(
    "keys", [{"data": "builtin"}, {"pretrained": False}, {"pretrained": "a.safetensors"}, {"backbone": "mobilenetv2"}]
)
def test_some_runs_never_ask_for_the_default_start(server, keys):
    assert train_config({"data": "photos"} | keys)[1] is None and not server.requests


def test_every_name_has_a_pin_of_its_own():
    pins = [each.sha256 for each in catalogue()]
    assert len(set(pins)) == len(pins) and all(re.fullmatch("[0-9a-f]{64}", pin) for pin in pins)

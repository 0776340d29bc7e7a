import csv
import io
import shutil
import signal
import subprocess
import sys

import pytest

from detector.cli.main import main
from detector.cli.sweep import combinations
from detector.cli.syntax import parse_value
from detector.core.console import say, show_table


@pytest.mark.parametrize(
    ("key", "text", "values"),
    [
        ("seed", "0,1", [0, 1]),
        ("seed", "range(0,3)", [0, 1, 2]),
        ("backbone", "glob(csp_*,exclude=[csp_l,csp_m,csp_x])", ["csp_n", "csp_s"]),
        ("image_size", "[64,96],128", [[64, 96], 128]),
        ("classes", "person,car", [["person", "car"]]),
        ("classes", "[person,car],[no]", [["person", "car"], ["no"]]),
        ("class_weights", "{a:1,b:2},{a:3}", [{"a": "1", "b": "2"}, {"a": "3"}]),
        ("data", "é (1),Bob's,'x,y'", ["é (1)", "Bob's", "x,y"]),
        ("data", "exists, truly", ["exists, truly"]),
    ],
)
def test_what_a_sweep_tries(key, text, values, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "exists, truly").mkdir()
    assert [parse_value(key, run[key]) for run in combinations("train", {key: text})] == values


def test_a_sweep_goes_on_after_a_failure_and_tabulates_its_runs(released, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copy(released / "b8d6d99/yolo.onnx", "yolo.onnx")
    words = ["predict", "model==missing.onnx,yolo.onnx", "-m", f"source={released / 'images'}", "out=both"]
    assert main(words) == 2
    failed, done = csv.DictReader((tmp_path / "both/sweep.csv").open())
    assert (failed["model"], failed["status"]) == ("'=missing.onnx", "failed (2)")
    assert (done["status"], done["images"]) == ("done", "3") and (tmp_path / "both/1/detections.json").exists()
    assert "failed (2)" in capsys.readouterr().out
    assert main(words) == 2 and "already holds a sweep" in capsys.readouterr().err


def test_sigterm_ends_a_sweep_and_keeps_its_table(tmp_path, monkeypatch):
    def terminated_while_waiting(process):
        signal.raise_signal(signal.SIGTERM)
        return wait(process)

    wait = subprocess.Popen.wait
    monkeypatch.setattr(subprocess.Popen, "wait", terminated_while_waiting)
    monkeypatch.setattr(subprocess.Popen, "__exit__", lambda *_: None)
    assert main(["check", "-m", "data=a,b", f"out={tmp_path}"]) == 130
    assert [row["status"] for row in csv.DictReader((tmp_path / "sweep.csv").open())] == ["interrupted"]


def test_a_console_need_not_be_utf8(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    say("96×128")
    show_table(["Class"], [["猫"]])
    assert main(["export", "--help"]) == 0
    assert b"96x128" in console.buffer.getvalue() and b"\\u732b" in console.buffer.getvalue()

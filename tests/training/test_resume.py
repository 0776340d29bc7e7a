import csv
import os
import signal
import subprocess
import sys
import time

import pytest
import torch
from detector.training.saving import Interrupted

import detector
from detector.core.errors import TrainingError
from detector.training.module import DetectorModule
from tests.support import TINY_RUN

RUN = TINY_RUN | {"epochs": 4, "validate_every": 1}


@pytest.fixture(scope="module")
def uninterrupted(few_shapes, tmp_path_factory):
    return detector.train(data=few_shapes, out=tmp_path_factory.mktemp("whole"), **RUN)


def assert_same_run(run, expected):
    for file in ("best.ckpt", "last.ckpt"):
        ours, theirs = (torch.load(each.folder / file, weights_only=True) for each in (run, expected))
        for part in ("state_dict", "current_model_state"):
            torch.testing.assert_close(ours.get(part, {}), theirs.get(part, {}), rtol=0, atol=0)
    assert (run.folder / "metrics.csv").read_text() == (expected.folder / "metrics.csv").read_text()


def at_step(monkeypatch, step, action):
    training_step = DetectorModule.training_step

    def hooked(module, *arguments):
        if module.global_step == step:
            action(module)
        return training_step(module, *arguments)

    monkeypatch.setattr(DetectorModule, "training_step", hooked)


def test_killed_and_resumed_equals_uninterrupted(few_shapes, uninterrupted, tmp_path):
    keys = [f"{key}={value}" for key, value in (RUN | {"data": few_shapes, "out": tmp_path}).items()]
    with subprocess.Popen([sys.executable, "-m", "detector", "train", *keys]) as process:
        while not (tmp_path / "last.ckpt").exists() and process.poll() is None:
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL and not (tmp_path / "report.html").exists()
    assert_same_run(detector.train(resume=tmp_path), uninterrupted)


@pytest.mark.parametrize("step", [2, 15, 22])  # in the first epoch, at an epoch's end, and just before one
def test_ctrl_c_leaves_a_usable_checkpoint_and_resumes_exactly(few_shapes, uninterrupted, tmp_path, monkeypatch, step):
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="resume="):
        at_step(patch, step, lambda _: os.kill(os.getpid(), signal.SIGINT))
        detector.train(data=few_shapes, out=tmp_path, **RUN)
    assert all(detector.load(tmp_path / name).class_names[0] == "circle" for name in ("best.ckpt", "last.ckpt"))
    assert_same_run(detector.train(resume=tmp_path), uninterrupted)


def test_a_finished_run_can_be_extended_but_not_changed_or_overwritten(few_shapes, tmp_path):
    detector.train(data=few_shapes, out=tmp_path, **RUN | {"epochs": 1})
    detector.train(resume=tmp_path, epochs=2)
    assert [row["epoch"] for row in csv.DictReader((tmp_path / "metrics.csv").open())] == ["1", "2"]
    with pytest.raises(detector.InputError, match="cannot change image_size"):
        detector.train(resume=tmp_path, image_size=96)
    with pytest.raises(detector.InputError, match="reached epoch 2"):
        detector.train(resume=tmp_path, epochs=1)
    with pytest.raises(detector.InputError, match="already holds a run"):
        detector.train(data=few_shapes, out=tmp_path, **RUN)


def test_divergence_stops_the_run_and_keeps_the_last_good_weights(few_shapes, tmp_path, monkeypatch):
    at_step(monkeypatch, 12, lambda module: module.network.backbone.stem.conv.weight.data.fill_(float("nan")))
    with pytest.raises(TrainingError, match=r"diverged in epoch 2.*last good weights"):
        detector.train(data=few_shapes, out=tmp_path, **RUN)
    assert all(
        each.isfinite().all() for each in torch.load(tmp_path / "last.ckpt", weights_only=True)["state_dict"].values()
    )

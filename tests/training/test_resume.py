import csv
import os
import shutil
import signal
import subprocess
import sys
import time

import pytest
import torch
import yaml

import detector
from detector.core.errors import TrainingError
from detector.models.checkpoint import read_checkpoint
from detector.training.callbacks.saving import Interrupted
from detector.training.folder import reserved
from detector.training.module import DetectorModule
from tests.support import TINY_RUN

RUN = TINY_RUN | {"epochs": 3, "validate_every": 2}


@pytest.fixture(scope="module")
def uninterrupted(few_shapes, tmp_path_factory):
    return detector.train(data=few_shapes, out=tmp_path_factory.mktemp("whole"), **RUN)


@pytest.fixture
def finished(uninterrupted, tmp_path):
    return shutil.copytree(uninterrupted.folder, tmp_path / "finished")


def rows(folder):
    return list(csv.DictReader((folder / "metrics.csv").read_text().splitlines()))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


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


# In the first epoch, at an epoch's end, and just before one.
@pytest.mark.parametrize(("step", "number"), [(2, signal.SIGINT), (15, signal.SIGINT), (22, signal.SIGTERM)])
def test_a_signal_leaves_a_usable_checkpoint_that_resumes_exactly(
    few_shapes, uninterrupted, tmp_path, monkeypatch, step, number
):
    with monkeypatch.context() as patch, pytest.raises(Interrupted, match="resume="):
        at_step(patch, step, lambda _: os.kill(os.getpid(), number))
        detector.train(data=few_shapes, out=tmp_path, **RUN)
    assert all(detector.load(tmp_path / name).class_names[0] == "circle" for name in ("best.ckpt", "last.ckpt"))
    assert_same_run(detector.train(resume=tmp_path), uninterrupted)


def test_a_run_that_ran_out_of_steps_is_validated_and_goes_on_where_it_stopped(few_shapes, uninterrupted, tmp_path):
    detector.train(data=few_shapes, out=tmp_path, trainer={"max_steps": 11}, **RUN)
    assert [bool(row["map"]) for row in rows(tmp_path)] == [False, True]
    run = detector.train(resume=tmp_path, trainer={"max_steps": -1})
    assert rows(tmp_path) == rows(uninterrupted.folder)
    torch.testing.assert_close(*(read_checkpoint(each.last).weights for each in (run, uninterrupted)), rtol=0, atol=0)


def test_a_finished_run_can_be_extended(finished):
    detector.train(resume=finished, epochs=4, optimizer={"learning_rate": 0.001})
    assert [(row["epoch"], bool(row["map"])) for row in rows(finished)][1:] == [("2", True), ("3", True), ("4", True)]
    assert yaml.safe_load((finished / "config.yaml").read_text())["epochs"] == 4


def test_a_finished_run_gets_its_lost_files_back_and_keeps_an_edited_config(finished, uninterrupted):
    for name in ("best.ckpt", "report.html"):
        (finished / name).unlink()
    (finished / "config.yaml").write_text(edited := (finished / "config.yaml").read_text() + "# my note\n")
    run = detector.train(resume=finished)
    assert run.map == pytest.approx(float(rows(finished)[-1]["map"]), abs=1e-5)
    assert (finished / "report.html").exists() and (finished / "config.yaml").read_text() == edited


@pytest.mark.parametrize(
    ("keys", "damage", "message"),
    [
        ({"image_size": 96}, None, "cannot change image_size"),
        ({"epochs": 2}, None, "reached epoch 3"),
        ({"epochs": 4, "trainer.devices": "many"}, None, "Lightning refuses"),
        ({"epochs": 4}, lambda run: (run / "last.ckpt").unlink(), "no last.ckpt.*weights="),
        ({"epochs": 4}, lambda run: shutil.copy(run / "best.ckpt", run / "last.ckpt"), "last.ckpt has changed"),
        ({"epochs": 4}, lambda run: (run / "metrics.csv").write_text("my notes"), "metrics.csv has changed"),
    ],
)
def test_a_refused_resume_changes_no_file(finished, keys, damage, message):
    if damage:
        damage(finished)
    before = contents(finished)
    with pytest.raises(detector.InputError, match=message):
        detector.train(resume=finished, **keys)
    assert contents(finished) == before


def test_a_new_run_replaces_neither_a_run_nor_a_file_of_the_user(few_shapes, finished, tmp_path):
    (notes := tmp_path / "notes").mkdir()
    (notes / "metrics.csv").write_text("mine")
    for out, message in ((finished, "already holds a run"), (notes, "metrics.csv is not detector's own")):
        before = contents(out)
        with pytest.raises(detector.InputError, match=message):
            detector.train(data=few_shapes, out=out, **RUN)
        assert contents(out) == before


def test_a_folder_that_a_run_is_using_is_refused_to_others(few_shapes, finished, tmp_path):
    with reserved(None, finished), pytest.raises(detector.InputError, match="Another detector command"):
        detector.train(resume=finished, epochs=4)
    with reserved(tmp_path / "new", None), pytest.raises(detector.InputError, match="Another detector command"):
        detector.train(data=few_shapes, out=tmp_path / "new", **RUN)


@pytest.mark.parametrize("lost", ["last.ckpt", "best.ckpt"])
def test_a_full_disk_gives_a_message_and_keeps_the_last_good_files(finished, lost):
    resource = pytest.importorskip("resource")
    if lost == "best.ckpt":
        (finished / lost).unlink()  # so that the next validation writes it
    before, limits = (finished / "last.ckpt").read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // (2 if lost == "last.ckpt" else 8), limits[1]))
    try:
        with pytest.raises(detector.InputError, match=f"Cannot write .*{lost}.*last good weights.*resume="):
            detector.train(resume=finished, epochs=4)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (finished / "last.ckpt").read_bytes() == before and not list(finished.glob(".draft*"))


def test_the_released_run_goes_on(released, tmp_path):
    folder = shutil.copytree(released / "b8d6d99" / "run", tmp_path / "run", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    before = rows(folder)
    run = detector.train(resume=folder, epochs=5)
    *kept, new = rows(folder)
    assert kept == before and new["epoch"] == "5" and float(new["loss"]) < 1.05 * float(before[-1]["loss"])
    assert run.map >= float(before[-1]["map"]) and float(new["map"]) > 0.6
    assert detector.load(run.last).class_names == ["circle", "square", "triangle"]


def test_divergence_stops_the_run_and_keeps_the_last_good_weights(few_shapes, tmp_path, monkeypatch):
    at_step(monkeypatch, 12, lambda module: module.network.backbone.stem.conv.weight.data.fill_(float("nan")))
    with pytest.raises(TrainingError, match=r"diverged in epoch 2.*last good weights"):
        detector.train(data=few_shapes, out=tmp_path, **RUN)
    assert all(
        each.isfinite().all() for each in torch.load(tmp_path / "last.ckpt", weights_only=True)["state_dict"].values()
    )


def test_a_run_from_a_file_without_batch_norm_resumes(shared_data, few_shapes, tmp_path):
    keys = {"weights": shared_data / "weights/yolox_nano.onnx", "image_size": 64, "batch_size": 2}
    detector.train(data=few_shapes, epochs=1, out=tmp_path, **keys)
    detector.train(resume=tmp_path, epochs=2)
    assert [row["epoch"] for row in csv.DictReader((tmp_path / "metrics.csv").open())] == ["1", "2"]

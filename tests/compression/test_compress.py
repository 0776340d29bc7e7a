import csv
from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import pytest
import yaml

import detector
from detector.api import compress as api
from detector.models.checkpoint import read_checkpoint
from detector.training.callbacks.saving import Interrupted
from tests.exporters import writing

BUDGET = {"max_mb": 0.9, "steps": 2, "epochs": 3, "qat": False, "augment": {"flip_lr": 0}}


@pytest.fixture(scope="module", autouse=True)
def _converter_in_this_process():
    with mock.patch.object(api, "Converter", lambda: nullcontext(SimpleNamespace(convert=writing.convert))):
        yield


@pytest.fixture(scope="module")
def compressed(trained, tmp_path_factory):
    """Interrupted as its second recovery starts, and resumed. Also the folders in which training started."""
    out, started, run_training = tmp_path_factory.mktemp("compress") / "small", [], api.run_training

    def interrupting(keys):
        started.append(keys["out"].name)
        if len(started) == 2:
            raise KeyboardInterrupt
        return run_training(keys)

    with mock.patch.object(api, "run_training", interrupting):
        with pytest.raises(Interrupted, match="detector compress resume="):
            detector.compress(model=trained("gridbox").folder, out=out, **BUDGET)
        with pytest.raises(detector.InputError, match="cannot change max_mb"):
            detector.compress(resume=out, max_mb=0.5)
        return detector.compress(model=trained("gridbox").folder, resume=out, **BUDGET), started


def test_the_real_file_is_within_the_budget_and_still_finds_the_objects(compressed, shapes):
    run, _ = compressed
    assert 0.8 < run.int8.stat().st_size / 1e6 == run.mb <= 0.9
    assert detector.evaluate(model=run.int8, data=shapes).map == pytest.approx(run.map)
    assert run.map > 0.85 * run.rows[0].map


def test_a_resume_repeats_no_finished_step(compressed):
    run, started = compressed
    assert started == ["1", "2", "2"]
    with pytest.raises(detector.InputError, match="is finished"):
        detector.compress(resume=run.folder)
    with pytest.raises(detector.InputError, match="already holds a compression"):
        detector.compress(model=run, max_mb=0.5, out=run.folder)


def test_the_table_and_the_page_have_each_step_and_smaller_sizes(compressed):
    run, _ = compressed
    rows = list(csv.DictReader((run.folder / "compression.csv").open()))
    assert [row["name"] for row in rows[:3]] == ["source", "step 1", "step 2"]
    assert rows[3]["name"].startswith("source at ")
    assert float(rows[0]["mb"]) > float(rows[1]["mb"]) > float(rows[2]["mb"])
    assert all(row["name"] in run.page.read_text() for row in rows)
    assert run.page.read_text().count("<svg") == 2


def test_the_recovery_has_the_source_as_teacher_and_its_runs_keys(compressed, trained):
    saved, own = (
        yaml.safe_load((each.folder / "config.yaml").read_text()) for each in (compressed[0], trained("gridbox"))
    )
    assert saved["teacher"].endswith("source.ckpt")
    assert saved["augment"] == own["augment"] | {"flip_lr": 0}


def test_only_the_last_step_trains_at_the_full_rate(compressed):
    brief, last = (yaml.safe_load((compressed[0].folder / "steps" / step / "config.yaml").read_text()) for step in "12")
    assert brief["optimizer"]["learning_rate"] == last["optimizer"]["learning_rate"] / 4


def test_the_result_resumes_fine_tunes_and_exports(compressed, few_shapes, tmp_path):
    run, _ = compressed
    channels = read_checkpoint(run.best).description.architecture.channels
    tuned = detector.train(weights=run, data=few_shapes, epochs=1, classes=["circle"], out=tmp_path / "tuned")
    assert read_checkpoint(tuned.best).description.architecture.channels == channels
    assert detector.export(model=run, target="deepstream", out=tmp_path / "deepstream").parity
    assert detector.train(resume=run.folder, epochs=3).map >= run.map - 0.02


def test_a_budget_out_of_reach_leaves_nothing_behind(trained, tmp_path):
    with pytest.raises(detector.InputError, match=r"The nearest that can is max_mb=0\.\d"):
        detector.compress(model=trained("gridbox"), max_mb=0.01, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({}, "needs a budget"),
        ({"speedup": 0.5}, "speedup"),
        ({"speedup": 2, "drop_classes": ["circle"]}, "lacks 1 of the classes"),
        ({"speedup": 2, "augment": {"flip": 0}}, "augment.flip"),
        ({"speedup": 2, "extra_images": "nowhere"}, "nowhere is not one"),
        ({"speedup": 2, "trainer": {"nonsense": 1}}, "nonsense"),
    ],
)
def test_bad_keys_are_refused_before_anything_is_written(trained, tmp_path, keys, message):
    with pytest.raises(detector.InputError, match=message):
        detector.compress(model=trained("gridbox"), out=tmp_path / "out", **keys)
    assert not (tmp_path / "out").exists()

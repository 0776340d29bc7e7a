"""Callbacks, the trainer's keys, and the module and data under a user's own Trainer."""

import os
import random
import signal
import threading

import numpy as np
import pytest
import pytorch_lightning as pl
import torch
import yaml
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint

import detector
from detector.datasets.generated import write_shapes
from detector.models.checkpoint import read_checkpoint
from tests.support import TINY_RUN


class Watcher(pl.Callback):
    def __init__(self):
        self.metrics, self.rates = [], []

    def on_train_batch_start(self, trainer, *_):
        self.rates.append(trainer.optimizers[0].param_groups[-1]["lr"])

    def on_train_epoch_end(self, trainer, module):
        self.metrics.append({name: float(value) for name, value in trainer.callback_metrics.items()})


def test_lightnings_own_callbacks_work_and_the_run_resumes_with_them(few_shapes, tmp_path):
    def callbacks():
        stop = EarlyStopping("train/loss", min_delta=100, patience=1)
        return [stop, ModelCheckpoint(monitor="val/map50", mode="max"), LearningRateMonitor("epoch"), Watcher()]

    _, checkpoints, _, watcher = given = callbacks()
    run = detector.train(data=few_shapes, epochs=9, callbacks=given, out=tmp_path, **TINY_RUN)
    assert len(watcher.metrics) == 2 and all({"train/loss", "val/map", "val/map50"} <= set(m) for m in watcher.metrics)
    assert watcher.rates[:5] == sorted(watcher.rates[:5]) and watcher.rates[5:] == sorted(watcher.rates[5:])[::-1]
    assert checkpoints.best_model_path.startswith(str(tmp_path))
    assert detector.load(checkpoints.best_model_path).class_names[0] == "circle"
    header = next((tmp_path / "logs").rglob("metrics.csv")).read_text().splitlines()[0]
    assert all(name in header for name in ("lr-", "train/loss", "val/map"))

    detector.train(resume=run.folder, callbacks=(given := callbacks()))
    assert given[-1].rates[0] < watcher.rates[-1] and len(given[-1].metrics) == 1


def test_patience_stops_a_run_that_has_stopped_improving(few_shapes, tmp_path, capsys):
    keys = {"optimizer.learning_rate": 1e-12, "trainer.limit_train_batches": 1}
    detector.train(data=few_shapes, epochs=9, patience=2, out=tmp_path, **keys, **TINY_RUN)
    assert "Stopped after epoch 3" in capsys.readouterr().out


def test_the_callbacks_group_builds_each_of_its_files(few_shapes, tmp_path):
    chosen = ["checkpoints", "early_stopping", "learning_rate"]
    detector.train(data=few_shapes, epochs=1, callbacks=chosen, out=tmp_path, **TINY_RUN)
    assert list((tmp_path / "logs").rglob("epoch=0*.ckpt"))


@pytest.mark.parametrize("name", ["adamw", "sgd"])
def test_the_other_optimisers_learn_with_clipping_and_accumulation(few_shapes, tmp_path, name):
    trainer, watcher = {"gradient_clip_val": 20, "accumulate_grad_batches": 2}, Watcher()
    keys = TINY_RUN | {"optimizer": name, "augment.calm": 1, "epochs": 4, "validate_every": 4}
    run = detector.train(data=few_shapes, trainer=trainer, callbacks=[watcher], **keys)
    assert watcher.metrics[-1]["train/box_loss"] < 0.9 * watcher.metrics[0]["train/box_loss"]
    state = torch.load(run.last, weights_only=True)["optimizer_states"][0]["state"]
    assert all({"adamw": "exp_avg", "sgd": "momentum_buffer"}[name] in each for each in state.values())


def test_a_plain_trainer_trains_the_module_as_train_does(few_shapes, tmp_path):
    seen = []

    def invert(image, boxes, class_ids):
        seen.append(image.shape)
        return 255 - image, boxes, class_ids

    keys = TINY_RUN | {"data": few_shapes, "transform": invert, "epochs": 2}
    module, data = detector.lightning(**keys)
    assert isinstance(module, detector.DetectorModule) and isinstance(data, detector.DetectorDataModule)
    trainer = pl.Trainer(max_epochs=2, accelerator="cpu", default_root_dir=tmp_path / "own")
    trainer.fit(module, data)
    assert seen == [(64, 64, 3)] * 2 * 16
    (scores,) = trainer.validate(module, data, verbose=False)

    on_cpu = {"accelerator": "cpu", "precision": "32-true"}
    run = detector.train(trainer=on_cpu, out=tmp_path / "run", **keys)
    weights = read_checkpoint(run.last).weights
    torch.testing.assert_close(module.network.state_dict(), weights, rtol=0, atol=0)
    assert detector.evaluate(model=run.last, data=few_shapes).map50 == pytest.approx(scores["val/map50"], abs=1e-5)
    saved = detector.network(trainer.checkpoint_callback.best_model_path).state_dict()
    torch.testing.assert_close(saved, weights, rtol=0, atol=0)


def test_a_run_leaves_the_process_as_it_found_it_even_in_a_slurm_job(few_shapes, tmp_path, monkeypatch):
    def state():
        generators = torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()
        flags = torch.are_deterministic_algorithms_enabled(), torch.backends.cudnn.benchmark, torch.get_num_threads()
        handlers = signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
        return generators, flags, handlers, dict(os.environ), threading.active_count()

    for name, value in {"SLURM_NTASKS": "4", "SLURM_JOB_NAME": "job", "SLURM_PROCID": "0"}.items():
        monkeypatch.setenv(name, value)
    before = state()
    detector.train(data=few_shapes, epochs=1, trainer={"deterministic": "warn", "benchmark": True}, **TINY_RUN)
    assert state() == before


def test_config_yaml_holds_the_fitted_anchors_and_values(tmp_path):
    data = write_shapes(tmp_path / "data", {"train": 16, "val": 4})
    for file in (data / "labels").rglob("*.txt"):
        file.write_text("0 0.5 0.5 0.9 0.03\n1 0.5 0.2 0.8 0.02\n")
    run = detector.train(data=data, trainer={"max_steps": 1}, **TINY_RUN | {"image_size": 60})
    config, card = yaml.safe_load((run.folder / "config.yaml").read_text()), read_checkpoint(run.best).card
    assert config["head"]["coder"] == card.constants and card.constants["anchors"][0][0] != [10, 13]
    assert config["image_size"] == [64, 64]
    assert None not in [config[key] for key in ("epochs", "freeze", "validate_every")] + [*config["optimizer"].values()]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trainer": 3}, "trainer"),
        ({"cache_gb": float("inf")}, "cache_gb"),
        ({"trainer.check_val_every_n_epoch": 2}, "validate_every="),
        ({"trainer.default_root_dir": "x"}, "out="),
        ({"trainer.precision": "64-true"}, "trainer.precision"),
        ({"trainer.limit_train_batches": 0}, "leaves none"),
        ({"trainer.strategy": "unheard_of"}, "Lightning refuses"),
        ({"trainer.max_steps": "ten"}, "Lightning refuses"),
        ({"trainer.log_every_n_steps": 1}, "no effect"),
        ({"logger_options.name": "a"}, "no effect without logger="),
        ({"tile_scale": 0.5}, "no effect without tile=true"),
        ({"callbacks": [EarlyStopping]}, "callbacks="),
    ],
)
def test_a_key_that_cannot_take_effect_is_refused_before_a_folder_is_made(few_shapes, tmp_path, keys, message):
    with pytest.raises(detector.InputError, match=message):
        detector.train(data=few_shapes, out=tmp_path / "run", **TINY_RUN, **keys)
    assert not (tmp_path / "run").exists()


def plain_trainer(**keys):
    return pl.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False, limit_val_batches=0, **keys)


def test_a_plain_trainer_may_count_steps_but_must_have_an_end(few_shapes):
    module, data = detector.lightning(data=few_shapes, **TINY_RUN)
    with pytest.raises(ValueError, match="max_epochs or max_steps"):
        plain_trainer(max_epochs=-1).fit(module, data)
    (trainer := plain_trainer(max_steps=2)).fit(module, data)
    assert trainer.global_step == 2


def test_a_second_trainer_gets_the_data_from_its_start(few_shapes):
    module, data = detector.lightning(data=few_shapes, **TINY_RUN)
    for _ in range(2):
        plain_trainer(max_epochs=1, max_steps=2).fit(module, data)
        assert data.place == (0, 2)


def test_the_parts_are_made_without_asking_the_gpu_so_that_a_trainer_can_fork(few_shapes, monkeypatch):
    asked = []
    monkeypatch.setattr("detector.training.machine.best_precision", lambda *given: asked.append(given))
    detector.lightning(data=few_shapes, **TINY_RUN)
    assert not asked

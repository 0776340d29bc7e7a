import pytest
import pytorch_lightning as pl
import torch

import detector
from tests.support import needs_cuda

pytestmark = needs_cuda


@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed", "32-true"])
def test_a_gpu_run_learns_and_is_extended_on_the_cpu(shapes, tmp_path, capsys, precision):
    keys = {"backbone": "csp_n", "image_size": [96, 128], "trainer.precision": precision}
    run = detector.train(data=shapes, epochs=8, out=tmp_path, **keys)
    assert f"on cuda ({precision})" in capsys.readouterr().out
    assert run.map50 > 0.8
    assert detector.evaluate(model=run, data=shapes).map == pytest.approx(run.map, abs=1e-3)
    assert (
        detector.train(resume=run.folder, epochs=9, trainer={"accelerator": "cpu", "precision": "32-true"}).map50 > 0.8
    )


class Eager(pl.Callback):
    def on_after_backward(self, trainer, module):
        """A callback that may look at gradients keeps the step from being captured."""


class Losses(pl.Callback):
    def __init__(self):
        self.values = []

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.values.append(float(outputs["loss"]))


@pytest.fixture
def replays(monkeypatch):
    calls, replay = [], torch.cuda.CUDAGraph.replay
    monkeypatch.setattr(torch.cuda.CUDAGraph, "replay", lambda graph: calls.append(replay(graph)))
    return calls


@pytest.mark.parametrize(
    ("head", "optimizer", "precision"),
    [
        ("yolo", "muon", "32-true"),
        ("yolo", "muon", "bf16-mixed"),
        ("gridbox", "adamw", "32-true"),
        ("yolov8", "sgd", "32-true"),
    ],
)
def test_a_captured_step_trains_as_an_eager_one_does(few_shapes, replays, monkeypatch, head, optimizer, precision):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)  # or two eager runs may differ as well
    keys = {"head": head, "optimizer": optimizer, "backbone": "csp_n", "image_size": 128, "batch_size": 4, "epochs": 2}
    keys |= {"data": few_shapes, "cuda_graph": True, "trainer": {"precision": precision}}
    eager, captured = Losses(), Losses()
    expected = detector.train(callbacks=[eager, Eager()], **keys)
    assert not replays
    run = detector.train(callbacks=[captured], **keys)
    assert len(replays) == 16 - 2
    # Rounding differs in the last digit, and a random network amplifies that from step to step.
    assert captured.values[:5] == pytest.approx(eager.values[:5], rel=1e-3 if precision == "32-true" else 3e-2)
    assert captured.values == pytest.approx(eager.values, rel=0.1)
    start = detector.lightning(**{key: keys[key] for key in keys if key != "trainer"})[0].network
    first, ours, theirs = (
        torch.nn.utils.parameters_to_vector([each.contiguous() for each in network.parameters()])
        for network in (start, detector.network(run.last).cpu(), detector.network(expected.last).cpu())
    )
    assert torch.cosine_similarity(ours - first, theirs - first, dim=0) > 0.9
    assert (ours - first).norm().item() == pytest.approx((theirs - first).norm().item(), rel=0.05)


def test_a_criterion_that_waits_for_the_gpu_runs_uncaptured(few_shapes, replays):
    module, data = detector.lightning(data=few_shapes, backbone="csp_n", image_size=64, batch_size=2, cuda_graph=True)
    module.criterion.register_forward_pre_hook(lambda _, given: print(given[1].present.sum().item()))
    trainer = pl.Trainer(max_epochs=1, accelerator="cuda", devices=1, logger=False, enable_checkpointing=False)
    trainer.fit(module, data)
    assert trainer.global_step == 8 and not replays


def test_replays_end_when_a_callback_starts_to_accumulate_gradients(few_shapes, replays):
    module, data = detector.lightning(data=few_shapes, backbone="csp_n", image_size=64, batch_size=2, cuda_graph=True)
    keys = {"accelerator": "cuda", "devices": 1, "logger": False, "enable_checkpointing": False}
    pl.Trainer(max_epochs=2, callbacks=pl.callbacks.GradientAccumulationScheduler({1: 2}), **keys).fit(module, data)
    assert len(replays) == 8 - 2

"""Runs on two devices, one after another in a user's script."""

import json
import shutil
import subprocess
import sys

import pytest

import detector

SCRIPT = """
import json, os, signal, sys
import pytorch_lightning as pl
import detector

class Spy(pl.Callback):
    def __init__(self, name, kill=False):
        self.name, self.kill = name, kill

    def on_train_batch_start(self, trainer, module, batch, index):
        with open(f"{self.name}-{trainer.global_rank}.txt", "a") as file:
            print(int(batch.pixels.sum()), file=file)
        if self.kill and index == 1 and trainer.is_global_zero:
            os.kill(SCRIPT_PROCESS, signal.SIGTERM)

def train(name, strategy, kill=False, **keys):
    trainer = {"accelerator": "cpu", "devices": 2, "strategy": strategy}
    try:
        run = detector.train(trainer=trainer, callbacks=[Spy(name, kill)], out=name, **keys)
        return [run.map, str(run.best)]
    except Exception as error:
        return repr(error)

SCRIPT_PROCESS = os.getpid()
if __name__ == "__main__":
    print("Script started")
    keys = {"data": sys.argv[1], "weights": sys.argv[2], "epochs": 1, "batch_size": 2, "optimizer.learning_rate": 1e-5}
    results = {}
    for strategy in sys.argv[3:]:
        results[strategy] = train(strategy, strategy, **keys)
        if strategy != "ddp_spawn":  # which only starts its processes differently from ddp_fork
            results[f"killed {strategy}"] = train(f"killed-{strategy}", strategy, kill=True, **keys)
    print(json.dumps(results))
"""


def test_two_processes_share_the_batches_score_as_one_does_and_save_on_sigterm(trained, few_shapes, tmp_path):
    strategies = ["ddp", "ddp_fork", "ddp_spawn"]
    data = shutil.copytree(few_shapes, tmp_path / "data")
    for file in sorted((data / "labels/val").iterdir())[1::2]:  # all that rank 1 validates
        file.write_text("")
    for file in sorted((data / "labels/train").iterdir())[2:]:  # so that whole batches are background
        file.write_text("")
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, "script.py", data, trained("yolo").best, *strategies]
    finished = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert finished.returncode == 0 and "Traceback" not in finished.stderr, finished.stderr
    results = json.loads(finished.stdout.splitlines()[-1])
    assert finished.stdout.count("Training at") == len(results) == 5
    assert (finished.stdout + finished.stderr).count("Script started") == 1
    assert finished.stdout.count("Epoch 1/1") == len(strategies)

    for strategy in strategies:
        score, best = results.pop(strategy)
        assert score > 0.1 and detector.evaluate(model=tmp_path / best, data=data).map == pytest.approx(score, abs=1e-5)
        first, second = ((tmp_path / f"{strategy}-{rank}.txt").read_text().split() for rank in (0, 1))
        assert len(first) == len(second) == 8 and not set(first) & set(second)
    for name, outcome in results.items():
        assert outcome.startswith("Interrupted(") and "resume=" in outcome
        assert detector.load(tmp_path / name.replace(" ", "-") / "last.ckpt").class_names[0] == "circle"

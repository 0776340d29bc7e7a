"""Checks against other programs. Each runs in an environment of its own, under runs/compatibility."""

import hashlib
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # here, and in the programs that use ONNX Runtime

import detector
from detector.datasets.generated import write_shapes
from detector.exporters.inspection import inspect_file

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = HERE.parent / "runs" / "compatibility"
MODELS = ENVIRONMENTS / "models"


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("DETECTOR_TEST_DATA"):
        pytest.skip("DETECTOR_TEST_DATA does not name a folder of real datasets")
    return Path(os.environ["DETECTOR_TEST_DATA"])


@pytest.fixture(scope="session")
def program():
    """program(NAME, *requirements) gives a function that runs programs/NAME_side.py, and returns what it prints."""

    def install(name, *requirements):
        folder = ENVIRONMENTS / name
        python = folder / "bin" / "python"
        create = [sys.executable, "-m", "venv", folder]
        _install_once(folder, requirements, create, [python, "-m", "pip", "install", "--quiet", *requirements])
        return partial(_run, python, HERE / "programs" / f"{name}_side.py")

    return install


@pytest.fixture(scope="session")
def node_program():
    """The same for npm's packages and programs/NAME_side.mjs, whose first argument is where they are."""

    def install(name, *packages):
        folder = ENVIRONMENTS / name
        _install_once(folder, packages, ["npm", "install", "--no-audit", "--ignore-scripts", "-C", folder, *packages])
        return partial(_run, "node", HERE / "programs" / f"{name}_side.mjs", folder)

    return install


@pytest.fixture(scope="session")
def ultralytics(program):
    return program("ultralytics", "ultralytics==8.4.190", "onnxruntime")


@pytest.fixture
def micro(program, record_property):
    """Runs a file in TFLite Micro, in the arena that export reports, which must not be far above what it uses."""

    def run(file, canvases, result):
        contents, side = inspect_file(file), program("micro", "tflite-micro==0.dev20261023182759")
        printed = side(file, canvases, result, len(contents.outputs), arena := contents.arena_bytes)
        used = int(re.search(r"Arena allocation total (\d+)", printed)[1])
        record_property("arena", f"{arena} bytes for {used} used ({arena / used - 1:+.1%})")
        assert used <= arena <= 1.15 * used

    return run


@pytest.fixture(scope="session")
def shapes():
    folder = MODELS / "shapes"
    return folder if (folder / "data.yaml").exists() else write_shapes(folder, {"train": 240, "val": 48})


@pytest.fixture(scope="session")
def exported(shapes):
    """A model is trained once, at a size that is not square. Its exports are kept until detector's code changes."""
    code = b"".join(path.read_bytes() for path in sorted((HERE.parent / "detector").rglob("*.py")))
    folder = MODELS / f"exports-{hashlib.sha256(code).hexdigest()[:12]}"
    for stale in set(MODELS.glob("exports-*")) - {folder}:
        shutil.rmtree(stale)

    def export(head, target, precision, file_format):
        run, file = MODELS / head, folder / f"{head}-{target}-{precision}.{file_format}"
        if not (run / "report.html").exists():  # the last file that a run writes
            shutil.rmtree(run, ignore_errors=True)
            detector.train(data=shapes, head=head, backbone="csp_n", image_size=[96, 128], epochs=8, out=run)
        if not file.exists():
            detector.export(model=run, target=target, precision=precision, out=file)
        return file

    return export


def pytest_terminal_summary(terminalreporter):
    for report in (*terminalreporter.getreports("passed"), *terminalreporter.getreports("failed")):
        for name, figure in report.user_properties:
            terminalreporter.write_line(f"{report.head_line}: {name} {figure}")


def _install_once(folder, requirements, *commands):
    done = folder / "requirements.txt"
    if not done.exists() or done.read_text().split() != list(requirements):
        folder.mkdir(parents=True, exist_ok=True)
        for command in commands:
            _run(*command)
        done.write_text("\n".join(requirements))


def _run(*command):
    finished = subprocess.run([*map(str, command)], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert finished.returncode == 0, finished.stdout[-1000:]
    return finished.stdout

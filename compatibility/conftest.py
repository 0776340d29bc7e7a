"""Checks against other programs. Each runs in a virtual environment of its own, under runs/compatibility."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
ENVIRONMENTS = HERE.parent / "runs" / "compatibility"


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("DETECTOR_TEST_DATA"):
        pytest.skip("DETECTOR_TEST_DATA does not name a folder of real datasets")
    return Path(os.environ["DETECTOR_TEST_DATA"])


@pytest.fixture(scope="session")
def program():
    """program(NAME, *requirements) gives a function that runs compatibility/programs/NAME_side.py with arguments."""

    def install(name, *requirements):
        folder = ENVIRONMENTS / name
        python, done = folder / "bin" / "python", folder / "requirements.txt"
        if not done.exists() or done.read_text().split() != list(requirements):
            subprocess.run([sys.executable, "-m", "venv", folder], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", *requirements], check=True)
            done.write_text("\n".join(requirements))

        def run(*arguments):
            script = HERE / "programs" / f"{name}_side.py"
            finished = subprocess.run([python, script, *map(str, arguments)], capture_output=True, text=True)
            assert finished.returncode == 0, finished.stderr.strip().splitlines()[-1:]
            return finished.stdout

        return run

    return install


@pytest.fixture(scope="session")
def ultralytics(program):
    return program("ultralytics", "ultralytics==8.4.190", "onnxruntime")

import functools
import os
import pickle
import shutil
import signal
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from filelock import FileLock, Timeout
from hypothesis import settings

import detector
from detector.datasets.generated import write_shapes
from tests.exporters import writing
from tests.support import ALL_HEADS, TOY_PACKAGE

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # some tests import onnxruntime themselves
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if IS_WORKER:  # each has one core, and so has every process that it starts
    os.environ["OMP_NUM_THREADS"] = "1"
    torch.set_num_threads(1)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Nothing is written into the checkout or the user's cache, and the toy head counts as installed."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with Ctrl-C ignored
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(home)
        patch.setenv("XDG_CACHE_HOME", str(home / "cache"))
        patch.setenv("DETECTOR_MIRROR", (home / "no-releases").as_uri())  # so that no name reaches the network
        patch.delenv("DETECTOR_WEIGHTS", raising=False)
        patch.setenv("PYTHONPATH", str(TOY_PACKAGE), prepend=os.pathsep)
        patch.syspath_prepend(TOY_PACKAGE)
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not os.environ.get("DETECTOR_TEST_DATA"):
        pytest.skip("DETECTOR_TEST_DATA does not name a folder of real datasets")
    return Path(os.environ["DETECTOR_TEST_DATA"])


@pytest.fixture(scope="session")
def released():
    if not os.environ.get("DETECTOR_TEST_RELEASED"):
        pytest.skip("DETECTOR_TEST_RELEASED does not name a folder of files that releases wrote")
    return Path(os.environ["DETECTOR_TEST_RELEASED"])


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("data") / "shapes", {"train": 240, "val": 40})


@pytest.fixture(scope="session")
def few_shapes(tmp_path_factory):
    return write_shapes(tmp_path_factory.mktemp("data") / "few", {"train": 16, "val": 5}, seed=2)  # new to `trained`


@pytest.fixture(scope="session")
def val_images(shapes):
    return sorted((shapes / "images" / "val").iterdir())


@pytest.fixture(scope="session")
def trained(shapes, tmp_path_factory):
    """A run for each head, trained once for all of pytest's processes, at a size that is not square."""

    base = tmp_path_factory.getbasetemp()
    common = base.parent if IS_WORKER else base

    def train_once(head, timeout):
        with FileLock(common / f"{head}.lock", timeout):
            if not (record := common / f"{head}.pickle").exists():
                keys = {"head": head, "backbone": "csp_n", "image_size": [96, 128], "epochs": 8}
                record.write_bytes(pickle.dumps(detector.train(data=shapes, out=common / f"{head}-run", **keys)))
        return record

    @functools.cache
    def run(head):
        for each in (head, *ALL_HEADS):  # while another process trains this head, train one that is needed later
            with suppress(Timeout):
                train_once(each, timeout=0)
            if (common / f"{head}.pickle").exists():
                break
        record = train_once(head, timeout=-1)
        first = pickle.loads(record.read_bytes())
        folder = shutil.copytree(first.folder, tmp_path_factory.mktemp(head) / "run")  # exports are written into it
        return replace(first, folder=folder, best=folder / first.best.name, last=folder / first.last.name)

    return run


@pytest.fixture(scope="session")
def exported(trained):
    """Exports of those runs, each made once."""

    @functools.cache
    def export(head, file_format, **keys):
        return writing.export(model=trained(head), format=file_format, **keys)

    return export

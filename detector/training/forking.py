"""Training in forked processes, as `ddp_notebook` does. A fork has its parent's thread pools, but not their threads."""

import ctypes
import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

Result = TypeVar("Result")

IMPORTED_IN = os.getpid()
CALL = "import pickle, sys; pickle.dump(pickle.load(sys.stdin.buffer)(), sys.stdout.buffer)"


def stop_worker_threads() -> None:
    """Before a fork, which would wait for ever on OpenMP's. They start again when they are needed."""
    if os.name == "posix" and (pause := getattr(ctypes.CDLL(None), "omp_pause_resource_all", None)):
        pause(1)  # omp_pause_soft


def outside_a_fork(function: Callable[[], Result]) -> Result:
    """Call it here or, in a fork, in a new process. This is for mAP, whose library's pool cannot be stopped."""
    if os.getpid() == IMPORTED_IN:
        return function()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return pickle.loads(
        subprocess.check_output([sys.executable, "-c", CALL], input=pickle.dumps(function), env=environment)
    )

"""Starting the other processes of a run on several devices.

Lightning would start each by running the user's whole script again, with all that it does before and after this
run. Here each is handed the run alone, and Lightning finds them as it finds those of torchrun.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

import cloudpickle
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import distributed

from detector.core.errors import DetectorError, InputError, TrainingError, first_line

READY = b"\n"
LAST_WORDS = 1.0  # seconds for a failing process to print its error and end


@contextmanager
def other_processes(work: Callable[[], object], count: int) -> Iterator[None]:
    """Have local ranks 1 to `count` do the work, while the caller does it as rank 0. It sets os.environ for that."""
    try:
        pickled = cloudpickle.dumps(work)  # unlike pickle, it takes a function that a script or a notebook defines
    except (pickle.PicklingError, TypeError) as error:
        raise InputError(
            f"callbacks= and transform= must be picklable on several devices: {first_line(error)}"
        ) from None
    cluster = LightningEnvironment()
    os.environ.update(MASTER_ADDR=cluster.main_address, MASTER_PORT=str(cluster.main_port), LOCAL_RANK="0")
    with ExitStack() as running:
        running.callback(_leave_process_group)
        processes = [running.enter_context(_process(rank)) for rank in range(1, count + 1)]
        for process in processes:
            _hand_over(pickled, process)
        del pickled
        try:
            yield
        except RuntimeError:  # as torch reports a process that has gone
            with suppress(subprocess.TimeoutExpired):
                processes[-1].wait(LAST_WORDS)
            if failed := next((process for process in processes if process.poll()), None):
                cause = failed.communicate()[0].decode() or f"Its exit status was {failed.returncode}."
                raise TrainingError(f"One of the run's processes failed. {cause}") from None
            raise
        for process in processes:
            process.wait()


@contextmanager
def _process(rank: int) -> Iterator[subprocess.Popen[bytes]]:
    """In a session of its own, so that Ctrl-C reaches the first process alone, which tells the others."""
    environment = os.environ | {"LOCAL_RANK": str(rank), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", f"import {__name__}; {__name__}.serve()"]
    pipes = subprocess.PIPE
    with subprocess.Popen(command, 0, stdin=pipes, stdout=pipes, env=environment, start_new_session=True) as process:
        try:
            yield process
        finally:
            process.kill()


def _hand_over(pickled: bytes, process: subprocess.Popen[bytes]) -> None:
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(pickled)
    if process.stdout.read(1) != READY:
        raise TrainingError("One of the run's processes could not start.")


def _leave_process_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def serve() -> None:
    """The life of one of the other processes."""
    to_first_process = os.dup(1)
    os.dup2(2, 1)
    work = pickle.load(sys.stdin.buffer)
    os.write(to_first_process, READY)
    threading.Thread(target=_end_with_first_process, daemon=True).start()
    logging.disable(logging.INFO)
    try:
        work()
    except DetectorError as error:  # the first process reports it, unless it has met the same
        os.write(to_first_process, str(error).encode(errors="replace"))
        os._exit(1)
    _leave_process_group()


def _end_with_first_process() -> None:
    os.read(0, 1)  # returns when the pipe closes
    os._exit(1)

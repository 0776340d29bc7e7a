"""A video at a URL, decoded in a process of its own.

FFmpeg prints URLs, takes its options from the environment, cannot be interrupted while it waits, and opens one stream
at a time in a process. In a child, none of that reaches the caller.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Generator
from contextlib import closing, suppress
from typing import BinaryIO

import cv2

from detector.runtime.io.addresses import Remote
from detector.runtime.io.live import Event, live_events
from detector.runtime.io.video import Video, VideoError

OPTIONS_VARIABLE = "OPENCV_FFMPEG_CAPTURE_OPTIONS"
DECODER_THREADS = 2  # each one after the first holds a frame back
PIPE_BYTES = 1 << 20


def remote_events(remote: Remote, timeout: float, reconnect: float | None) -> Generator[Event, None, None]:
    """The child makes each event when it is asked, so no frame grows old in the pipe."""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,  # the URL goes in here, since anyone can read a process's arguments
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), OPTIONS_VARIABLE: _ffmpeg_options(remote)},
        start_new_session=True,  # Ctrl-C is for the parent alone
    ) as child:
        assert child.stdin and child.stdout
        try:
            pickle.dump((remote, timeout, reconnect), child.stdin)
            while True:
                child.stdin.write(b"?")
                child.stdin.flush()
                event = pickle.load(child.stdout)
                if isinstance(event, StopIteration):
                    return
                if isinstance(event, VideoError):
                    raise event
                yield event
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            raise VideoError(f"The decoder of {remote.address} has crashed.") from None
        finally:
            child.kill()
            with suppress(BrokenPipeError):
                child.stdin.close()


def _ffmpeg_options(remote: Remote) -> str:
    """The user's own come last, and win."""
    options = ["rtsp_flags;prefer_tcp", "fpsprobesize;0"]  # guessing the rate would hold the first frames back
    if remote.is_live is False:
        options.append("reconnect;1")  # a server may hang up on a model that reads slowly
    if remote.address.scheme.endswith("s"):
        import ssl

        authorities = ssl.get_default_verify_paths().cafile
        options += ["tls_verify;1", *([f"ca_file;{authorities}"] if authorities else [])]
    return "|".join(filter(None, [*options, os.environ.get(OPTIONS_VARIABLE)]))


def _decode(remote: Remote, timeout: float, reconnect: float | None) -> Generator[Event, None, None]:
    def connect() -> Video:
        milliseconds = max(1, round(1000 * timeout))
        settings = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, milliseconds, cv2.CAP_PROP_READ_TIMEOUT_MSEC, milliseconds]
        settings += [cv2.CAP_PROP_N_THREADS, DECODER_THREADS]
        advice = f"Check the address, user and password, and that it answers within timeout={timeout:g} seconds."
        return Video(cv2.VideoCapture(remote.address.with_login, cv2.CAP_FFMPEG, settings), str(remote.address), advice)

    video = connect()
    is_live = not video.info.length if remote.is_live is None else remote.is_live
    if is_live:
        yield from live_events(video, connect, reconnect, remote.is_playlist)
    else:
        with closing(video):
            yield video.info
            yield from video
        video.require_whole()


def _serve(requests: BinaryIO, answers: BinaryIO) -> None:
    events = _decode(*pickle.load(requests))
    while requests.read(1):  # it ends when the parent does, however that is killed
        try:
            event: object = next(events)
        except (StopIteration, VideoError) as end:
            event = end
        pickle.dump(event, answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


def _enlarge(pipe: BinaryIO) -> None:
    if sys.platform == "linux":
        import fcntl

        with suppress(PermissionError):  # a user's pipes may hold only so much together, which many cameras reach
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)


if __name__ == "__main__":
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # OpenCV prints FFmpeg's log there
    try:
        _enlarge(pipe)
        _serve(sys.stdin.buffer, pipe)
    finally:
        os._exit(0)  # the camera's thread may be waiting on the network

"""Ctrl-C and SIGTERM as a request to stop between two results, so that the files stay whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from detector.core.errors import DetectorError


class Stopped(DetectorError):
    """A job that a signal cut short. Its exit status is the one that a shell gives for that signal."""

    def __init__(self, message: str, by: int = signal.SIGINT) -> None:
        super().__init__(message)
        self.exit_status = 128 + by


@dataclass
class StopRequest:
    by: int | None = None  # the signal

    def __bool__(self) -> bool:
        return self.by is not None


@contextmanager
def stop_request() -> Iterator[StopRequest]:
    """A second Ctrl-C does not wait. The handlers are put back afterwards."""
    request = StopRequest()

    def on_signal(number: int, _: object) -> None:
        if request and number == signal.SIGINT:
            raise KeyboardInterrupt
        request.by = number

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():  # no other thread may handle signals
            for number in (signal.SIGINT, signal.SIGTERM):
                if signal.getsignal(number) not in (signal.SIG_IGN, None):
                    handlers.callback(signal.signal, number, signal.signal(number, on_signal))
        yield request

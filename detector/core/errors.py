"""The failures that reach a user as a message and an exit status, never as a traceback."""

from collections.abc import Collection
from difflib import get_close_matches

from detector.core.urls import without_secrets

INTERRUPTED = 130  # the exit status after Ctrl-C


class DetectorError(Exception):
    """A failure whose message names the cause and the remedy, and never a URL's password."""

    exit_status = 1

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))


class InputError(DetectorError, ValueError):
    """A mistake in what the user gave: a path, a key, a value or a file's contents."""

    exit_status = 2


class ParityError(DetectorError):
    """An exported file does not find what its checkpoint finds."""

    exit_status = 3


class TrainingError(DetectorError):
    """A run could not go on, such as one whose loss diverged."""


def require_choice(what: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not among the choices, suggesting the nearest one."""
    if isinstance(value, str) and value in choices:
        return
    nearest = get_close_matches(str(value), choices, n=1) or get_close_matches(str(value).lower(), choices, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    raise InputError(f"Unknown {what} '{value}'.{hint} Choose from: {', '.join(choices)}.")


def first_line(error: BaseException) -> str:
    """The short form of a library's error, for quoting in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:400]

"""Keeping the libraries' chatter out of the terminal while a command runs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def quiet() -> Iterator[None]:
    # The libraries set their own levels as they are imported, so only a global floor holds.
    floor = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(floor)

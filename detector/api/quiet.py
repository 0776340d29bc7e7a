"""Keeping the libraries' chatter out of the terminal while a command runs. A user's own messages still show."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from detector.core.log_levels import loggers_at

# Loggers below the libraries' top ones, whose levels the libraries set for themselves as they are imported.
CHATTY_LOGGERS = (
    *("pytorch_lightning.accelerators", "pytorch_lightning.trainer", "pytorch_lightning.utilities"),
    *("lightning_fabric.utilities", "timm.models", "huggingface_hub.utils"),
)


@contextmanager
def quiet() -> Iterator[None]:
    # catch_warnings undoes the filters that libraries add as they are imported.
    with loggers_at(logging.ERROR, CHATTY_LOGGERS), warnings.catch_warnings():
        yield

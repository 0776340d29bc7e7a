"""Keeping the libraries' chatter out of the terminal while a command runs. A user's own messages still show."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

# Loggers below the libraries' top ones, whose levels the libraries set for themselves as they are imported.
CHATTY_LOGGERS = (
    *("pytorch_lightning.accelerators", "pytorch_lightning.trainer", "pytorch_lightning.utilities"),
    *("lightning_fabric.utilities", "timm.models", "huggingface_hub.utils"),
)


@contextmanager
def quiet() -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, CHATTY_LOGGERS)}
    try:
        for logger in levels:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():  # undoes the filters that libraries add as they are imported
            yield
    finally:
        for logger, level in levels.items():
            logger.setLevel(level)

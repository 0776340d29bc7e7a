"""Quieting other libraries' loggers for a while."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def loggers_at(level: int, names: Iterable[str]) -> Iterator[None]:
    levels = {logger: logger.level for logger in map(logging.getLogger, names)}
    try:
        for logger in levels:
            logger.setLevel(level)
        yield
    finally:
        for logger, usual in levels.items():
            logger.setLevel(usual)

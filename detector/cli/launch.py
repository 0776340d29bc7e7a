"""A command's words and Hydra's flags, as a run, a sweep or a printed config."""

import argparse
import itertools
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import NoReturn

import numpy as np
import yaml

import detector
from detector.api.config import Composer, compose
from detector.cli import sweep
from detector.cli.slips import is_well_formed, slip_in
from detector.cli.syntax import parse_value, split_words
from detector.core.console import say
from detector.core.errors import InputError
from detector.core.unknown_keys import our_name
from detector.core.urls import shown, without_secrets

# Once a block this large has been freed, glibc keeps smaller ones, so each image need not fault its pages in anew.
LARGE_BLOCK = 30 << 20
SWITCHES = ("--multirun", "-m", "--resolve")
VALUED_FLAGS = ("--config-dir", "-cd", "--cfg", "-c")


class _Flags(argparse.ArgumentParser):
    def __init__(self, command: str) -> None:
        super().__init__(f"detector {command}", add_help=False, allow_abbrev=False)
        self.add_argument("words", nargs="*")
        self.add_argument("--multirun", "-m", action="store_true")
        self.add_argument("--config-dir", "-cd")
        self.add_argument("--cfg", "-c", choices=["job"])
        self.add_argument("--resolve", action="store_true")  # Hydra's users add it by habit; we always resolve

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See: {self.prog} --help")


def launch(command: str, arguments: Sequence[str]) -> None:
    if not all(map(is_well_formed, words := _without_flags(arguments))):
        raise slip_in(words, Composer(command).key_names())
    flags = _Flags(command).parse_intermixed_args(arguments)
    texts = split_words(flags.words) | ({} if flags.config_dir is None else {"config_dir": flags.config_dir})
    if flags.cfg:
        runs = sweep.combinations(command, texts) if flags.multirun else [texts]
        configs = [_as_shown(_config(command, run)) for run in runs]
        say(yaml.safe_dump_all(configs, sort_keys=False, allow_unicode=True).rstrip())
    elif flags.multirun:
        sweep.sweep(command, texts)
    else:
        np.empty(LARGE_BLOCK, np.uint8)
        sweep.leave_figures(command, getattr(detector, command)(**_keys(command, texts)))


def _as_shown(value: object) -> object:
    """A config without the secrets of its URLs, whether they were typed or come from a file."""
    if isinstance(value, dict):
        return {key: _as_shown(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_shown, value))
    return without_secrets(shown(value)) if isinstance(value, str) else value


def _without_flags(arguments: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in itertools.pairwise(["", *arguments])
        if word not in SWITCHES and word.partition("=")[0] not in VALUED_FLAGS and before not in VALUED_FLAGS
    ]


def _keys(command: str, texts: dict[str, str]) -> dict[str, object]:
    try:
        return {key: parse_value(key, text) for key, text in texts.items()}
    except InputError as error:  # mending the value would be in vain if its key is wrong too
        known = Composer(command).key_names()
        renamed = (
            f" Also, the key {key} is {ours} here."
            for key in texts
            if key not in known and (ours := our_name(key, known))
        )
        raise InputError(f"{error}{''.join(renamed)}") from None


def _config(command: str, texts: dict[str, str]) -> dict[str, object]:
    if command != "train":
        return compose(command, _keys(command, texts))
    from detector.api.train_config import train_config

    with redirect_stdout(sys.stderr):  # only the YAML goes to a pipe
        return train_config(_keys(command, texts))[0]

"""Layers of keys, and the one call in which Hydra merges them."""

import re
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import MISSING, DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from detector.core.errors import InputError
from detector.core.files import CONFIGS
from detector.core.nested import Config, leaves, nested

_STORED = "_detector_"  # starts our names in Hydra's ConfigStore
# Hydra's settings for what we do ourselves. Reading them would take a third of the time.
_UNUSED_GROUPS = ("help", "hydra_help", "hydra_logging", "job_logging", "launcher", "output", "sweeper")
_composing = threading.Lock()


@dataclass(frozen=True)
class Layer:
    """One source of keys: either a config `file`, such as recipe/qat, or `values` and `choices`."""

    values: Config = field(default_factory=dict)
    choices: Config = field(default_factory=dict)  # the file to take from each group, or None for no file
    file: str | None = None
    is_saved: bool = False  # by a run or a checkpoint, so its parts may have keys that their groups' files lack


@dataclass(frozen=True)
class Draft:
    """Merged layers, which may still hold unknown keys and `${...}`."""

    layers: Sequence[Layer]
    typed: Layer
    choices: Config
    composed: DictConfig
    python_values: dict[tuple[str, ...], Any]  # the typed values that no override can spell, by their paths

    def config(self, resolve: Collection[str] | None = None) -> Config:
        """As plain data, with `${...}` filled in under the keys in `resolve`, or by default under all."""
        config: Any = OmegaConf.to_container(self.composed)
        del config["hydra"]
        with _as_input_errors(self.typed):
            for key in config if resolve is None else resolve:
                value = self.composed[key]
                config[key] = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        return nested(dict(leaves(config)) | self.python_values)


def merge(command: str, groups: Collection[str], folders: list[Path], layers: Sequence[Layer], typed: Layer) -> Draft:
    """Each layer wins over the command's file and the layers before it. `typed` wins over all, as overrides."""
    overrides = [f"hydra.searchpath=[{','.join(_quoted(f'file://{folder}') for folder in folders)}]"]
    for group, name in typed.choices.items():
        overrides.append(f"{'' if group in groups else '+'}{group}={_spelled(name)}")
    python_values = {}
    for path, value in leaves(typed.values):
        # Hydra's grammar has no room for most class names, and it would take callbacks=null for a choice of file.
        is_a_key = all(re.fullmatch(r"[a-zA-Z_]\w*", str(key), re.ASCII) for key in path)
        if is_a_key and ".".join(path) not in groups and (text := _spelled(value)):
            overrides.append(f"++{'.'.join(path)}={text}")
        else:
            python_values[path] = value

    last_choices = {group: name for layer in (*layers, typed) for group, name in layer.choices.items()}
    with _composing, _as_input_errors(typed), _own_hydra():
        names = [layer.file or _store(str(index), layer, last_choices) for index, layer in enumerate(layers)]
        unused = [{f"override hydra/{group}": None} for group in _UNUSED_GROUPS]
        ConfigStore.instance().store(f"{_STORED}main", {"defaults": [command, *names, *unused]})
        composed = hydra.compose(f"{_STORED}main", overrides, return_hydra_config=True)
    choices = {group: name for group, name in composed.hydra.runtime.choices.items() if group in groups}
    return Draft(layers, typed, choices | typed.choices, composed, python_values)


def escaped(value: Any) -> Any:
    """So that OmegaConf takes `${x}` in a path or a class name as text."""
    if isinstance(value, dict):
        return {key: escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [escaped(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _store(name: str, layer: Layer, last_choices: Config) -> str:
    """Give Hydra the layer as a config. Its options for one head are left out if a later layer chooses another."""
    replaced = {group for group, choice in layer.choices.items() if choice != last_choices[group]}
    values = {key: value for key, value in layer.values.items() if key not in replaced}
    defaults = ["_self_", *({f"override /{group}": choice} for group, choice in layer.choices.items())]
    ConfigStore.instance().store(name, escaped(values) | {"defaults": defaults}, group=_STORED, package="_global_")
    return f"{_STORED}/{name}"


def _spelled(value: object) -> str | None:
    """In Hydra's override grammar, or None for what it has no words for, such as a Python object."""
    if isinstance(value, str):
        return None if value == MISSING else _quoted(escaped(value))
    if isinstance(value, list):
        items = [_spelled(each) for each in value]
        return f"[{','.join(filter(None, items))}]" if items and all(items) else None
    if value is None:
        return "null"
    return str(value) if isinstance(value, int | float) else None


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra and its store are singletons, which the caller may use too. Both are left as they were."""
    callers_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
            yield
    finally:
        for name in (_STORED, f"{_STORED}main.yaml"):
            ConfigStore.instance().repo.pop(name, None)
        GlobalHydra.instance().hydra = callers_hydra


@contextmanager
def _as_input_errors(typed: Layer) -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, UnicodeError) as error:
        cause = " ".join(str(error.__cause__ or error).split("\n\n")[0].split())
        raise InputError(f"Hydra cannot compose the config: {cause}") from None
    except ValueError:  # OmegaConf took a key for a list's index
        dotted = [".".join(map(str, path)) for path, _ in leaves(typed.values) if len(path) > 1]
        raise InputError(f"A list is written [a,b], and has no keys. Check {', '.join(dotted)}.") from None

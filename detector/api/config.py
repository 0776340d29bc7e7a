"""A command's config, composed by Hydra from our files, the user's files and the typed keys."""

import re
import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from detector.core.checking import checked, plain
from detector.core.errors import InputError, require_choice
from detector.core.files import CONFIGS
from detector.core.nested import Config, leaves, nested

BY_CLASS_KEYS = {"rename_classes", "class_weights", "thresholds", "confidence", "merge"}
OPEN_SECTIONS = {*BY_CLASS_KEYS, "trainer", "logger_options", "callbacks", "transform"}  # these take any key
_STORED = "_detector_"  # starts our names in Hydra's ConfigStore
# Hydra's settings for what we do ourselves. Reading them would take a third of the time.
_UNUSED_GROUPS = ("help", "hydra_help", "hydra_logging", "job_logging", "launcher", "output", "sweeper")
_composing = threading.Lock()


@dataclass(frozen=True)
class Layer:
    """Keys that come from no config file, and the file that they choose from each group. None chooses no file."""

    values: Config = field(default_factory=dict)
    choices: Config = field(default_factory=dict)
    is_whole: bool = False  # its sections for those groups were saved, and may have keys that the files lack


class Composer:
    """Composes one command's config. `config_dir` holds the user's own groups, laid out as ours are."""

    def __init__(self, command: str, config_dir: object = None) -> None:
        self.command = command
        self._own_keys = yaml.safe_load((CONFIGS / f"{command}.yaml").read_bytes())
        self._defaults = self._own_keys.pop("defaults")
        self.groups = [name for entry in self._defaults if isinstance(entry, dict) for name in entry]
        self._folders = _plugin_folders() if self.groups else []
        if config_dir is not None:
            self._folders.append(checked(plain(config_dir), Path, "config_dir").absolute())
            if not self._folders[-1].is_dir():
                raise InputError(f"The config folder {config_dir} does not exist.")

    def options(self, group: str) -> list[str]:
        return sorted(file.stem for folder in (CONFIGS, *self._folders) for file in (folder / group).glob("*.yaml"))

    def require_option(self, group: str, name: object) -> str:
        require_choice(group, name, options := self.options(group))
        if options.count(str(name)) > 1:  # Hydra would take the first in silence
            raise InputError(f"More than one config folder has {group}/{name}.yaml. Give yours another name.")
        return str(name)

    def layer(self, keys: Mapping[str, Any]) -> Layer:
        """Tell choices, such as head=yolo, from values, which may be dotted or nested."""
        choices: Config = {}
        for key, value in (keys := plain(keys, keep_objects=True)).items():
            if key == "callbacks" and value and isinstance(value, list) and all(isinstance(v, str) for v in value):
                choices[key] = [self.require_option(key, name) for name in value]
            elif isinstance(value, str) and (key in self.groups or (self._folders and value in self.options(key))):
                choices[key] = self.require_option(key, value)
        return Layer(nested({key: keys[key] for key in keys if key not in choices}, BY_CLASS_KEYS), choices)

    def compose(self, typed: Layer, layers: Sequence[Layer | str] = ()) -> tuple[Config, Config]:
        """The config and its groups' choices. Each layer or file wins over those before it, and `typed` over all."""
        if self.groups or typed.choices:
            choices_alone = [each if isinstance(each, str) else Layer({}, each.choices) for each in layers]
            from_files, chosen = self.unchecked(Layer({}, typed.choices), choices_alone, resolve=())
            own_groups = Layer({}, {group: name for group, name in chosen.items() if group in self.groups})
            known, _ = self.unchecked(Layer(), [own_groups], resolve=())
        else:  # predict must start quickly, and needs no second composition to know its keys
            from_files, chosen, known = {}, {}, dict(self._own_keys)
            for name in set(self._defaults) - {"_self_"}:
                known |= yaml.safe_load((CONFIGS / f"{name}.yaml").read_bytes())

        layers = [each if isinstance(each, str) else _where_still_chosen(each, chosen) for each in layers]
        for layer in (each for each in layers if isinstance(each, Layer)):
            for group in layer.choices if layer.is_whole else ():
                if isinstance(section := layer.values.get(group), dict):
                    known[group] = (known.get(group) or {}) | section
            _conform(layer.values, known)
        _conform(from_files, known)
        _conform(typed.values, known)
        return self.unchecked(typed, layers)

    def unchecked(
        self, typed: Layer, layers: Sequence[Layer | str], resolve: Collection[str] | None = None
    ) -> tuple[Config, Config]:
        """As `compose`, but with no look for unknown keys. `resolve` limits the keys whose `${...}` are filled in."""
        overrides = [f"hydra.searchpath=[{','.join(_quoted(f'file://{each}') for each in self._folders)}]"]
        overrides += [f"{'+' * (g not in self.groups)}{g}={_spelled(name)}" for g, name in typed.choices.items()]
        unspellable = {}
        for path, value in leaves(typed.values):
            if all(re.fullmatch(r"[a-zA-Z_]\w*", str(key), re.ASCII) for key in path) and (text := _spelled(value)):
                overrides.append(f"++{'.'.join(path)}={text}")
            else:
                unspellable[path] = value
        try:
            with _own_hydra(self.command, layers) as name:
                composed = hydra.compose(name, overrides, return_hydra_config=True)
                chosen = {g: name for g, name in composed.hydra.runtime.choices.items() if g in self.groups}
                config: Any = OmegaConf.to_container(composed)
                del config["hydra"]
                for key in config if resolve is None else resolve:
                    value = composed[key]
                    config[key] = OmegaConf.to_container(value, resolve=True) if OmegaConf.is_config(value) else value
        except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, UnicodeError) as error:
            cause = " ".join(str(error.__cause__ or error).split("\n\n")[0].split())
            raise InputError(f"Hydra cannot compose the config: {cause}") from None
        except ValueError:  # OmegaConf took a key for a list's index
            dotted = [".".join(map(str, path)) for path, _ in leaves(typed.values) if path[1:]]
            raise InputError(f"A list is written [a,b], and has no keys. Check {', '.join(dotted)}.") from None
        return nested(dict(leaves(config)) | unspellable), chosen | typed.choices


def compose(command: str, keys: Mapping[str, Any] | None = None) -> Config:
    """A command's defaults, with these keys over them."""
    keys = dict(keys or {})
    composer = Composer(command, keys.pop("config_dir", None))
    return composer.compose(composer.layer(keys))[0]


def configure(command: str, keys: Mapping[str, Any], required: Mapping[str, str]) -> Config:
    """A command's config. `required` says, for each key that has no default, what to give."""
    config = compose(command, keys)
    for key, meaning in required.items():
        if config[key] is None:
            raise InputError(f"{command} needs {key}=, {meaning}. See: detector {command} --help")
    return config


def escaped(value: Any) -> Any:
    """So that OmegaConf takes `${x}` in a path or a class name as text."""
    if isinstance(value, dict):
        return {key: escaped(each) for key, each in value.items()}
    if isinstance(value, list):
        return [escaped(each) for each in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def _spelled(value: object) -> str | None:
    """In Hydra's override grammar, which has no words for a Python object or for most of a dict's keys."""
    if isinstance(value, str):
        return None if value == MISSING else _quoted(escaped(value))
    if isinstance(value, list):
        items = [_spelled(each) for each in value]
        return f"[{','.join(filter(None, items))}]" if items and all(items) else None
    return "null" if value is None else str(value) if isinstance(value, int | float) else None


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _where_still_chosen(layer: Layer, chosen: Config) -> Layer:
    """A layer's options for one head or backbone are of no use once another has been chosen."""
    replaced = {group for group, name in layer.choices.items() if chosen.get(group) != name}
    return replace(layer, values={key: value for key, value in layer.values.items() if key not in replaced})


def _conform(values: Config, known: Config, prefix: str = "") -> None:
    """Refuse unknown keys and a lone value in place of a section, except as in parity=false."""
    for name, value in values.items():
        key = f"{prefix}{name}"
        require_choice("key", key, [prefix + each for each in known])
        if isinstance(value, str) and not value and not prefix:
            raise InputError(f"{key}= has no value. For its default, leave it out.")
        if not isinstance(known[name], dict) or key in OPEN_SECTIONS - {"trainer"}:
            continue
        if "enabled" in known[name] and isinstance(value, bool):
            values[name] = {"enabled": value}
        elif not isinstance(value, dict):
            raise InputError(f"{key} is a section. Set its keys: {key}.KEY=VALUE, or {key}={{KEY:VALUE}}.")
        elif key not in OPEN_SECTIONS:
            _conform(value, known[name], f"{key}.")


def _plugin_folders() -> list[Path]:
    from importlib.metadata import entry_points

    return [Path(folder) for entry in entry_points(group="detector.configs") for folder in entry.load().__path__]


@contextmanager
def _own_hydra(command: str, layers: Sequence[Layer | str]) -> Iterator[str]:
    """Yield the name of a config that lists the layers. Hydra is a singleton, and the caller may use it too."""
    with _composing:
        store, callers = ConfigStore.instance(), GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            names = [each if isinstance(each, str) else f"{_STORED}/{index}" for index, each in enumerate(layers)]
            for index, layer in enumerate(layers):
                if isinstance(layer, Layer):
                    defaults = ["_self_", *({f"override /{group}": name} for group, name in layer.choices.items())]
                    store.store(str(index), escaped(layer.values) | {"defaults": defaults}, _STORED, "_global_")
            unused = [{f"override hydra/{group}": None} for group in _UNUSED_GROUPS]
            store.store(f"{_STORED}{command}", {"defaults": [command, *names, *unused]})
            with hydra.initialize_config_dir(str(CONFIGS), version_base="1.3"):
                yield f"{_STORED}{command}"
        finally:
            for name in (_STORED, f"{_STORED}{command}.yaml"):
                store.repo.pop(name, None)
            GlobalHydra.instance().hydra = callers

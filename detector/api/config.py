"""A command's config: which groups and keys it has, and the user's keys checked against them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import yaml

from detector.api.layers import Draft, Layer, merge
from detector.core.checking import checked, plain
from detector.core.errors import InputError, require_choice
from detector.core.files import CONFIGS
from detector.core.nested import Config, leaves, nested
from detector.core.unknown_keys import unknown_key

BY_CLASS_KEYS = {"rename_classes", "class_weights", "thresholds", "confidence", "merge"}
FREE_FORM_KEYS = {*BY_CLASS_KEYS, "callbacks", "transform"}  # whoever reads these, or an empty section, checks them


def compose(command: str, keys: Mapping[str, Any] | None = None) -> Config:
    """A command's defaults, with these keys over them."""
    keys = dict(keys or {})
    composer = Composer(command, keys.pop("config_dir", None))
    return composer.finish(composer.draft([], composer.layer(keys)))


def configure(command: str, keys: Mapping[str, Any], required: Mapping[str, str]) -> Config:
    """A command's config. `required` says, for each key that has no default, what to give."""
    config = compose(command, keys)
    for key, meaning in required.items():
        if config[key] is None:
            raise InputError(f"{command} needs {key}=, {meaning}. See: detector {command} --help")
    return config


class Composer:
    """Composes one command's config. `config_dir` holds the user's own groups, laid out as ours are."""

    def __init__(self, command: str, config_dir: object = None) -> None:
        self.command = command
        self._defaults = _read(command)
        self.groups: list[str] = []
        for entry in self._defaults.pop("defaults"):
            if isinstance(entry, dict):
                self.groups += entry
            elif entry != "_self_":
                self._defaults |= _read(entry)
        self._folders = _plugin_folders() if self.groups else []
        if config_dir is not None:
            self._folders.append(checked(plain(config_dir), Path, "config_dir").absolute())
            if not self._folders[-1].is_dir():
                raise InputError(f"The config folder {config_dir} does not exist.")

    def options(self, group: str) -> list[str]:
        return sorted(file.stem for folder in (CONFIGS, *self._folders) for file in (folder / group).glob("*.yaml"))

    def key_names(self) -> list[str]:
        """Those of the default config, with the dotted ones."""
        return _key_names(self.draft([], Layer()).config(resolve=()), self.command)

    def require_option(self, group: str, name: object) -> str:
        require_choice(group, name, options := self.options(group))
        if options.count(str(name)) > 1:  # Hydra would take the first in silence
            raise InputError(f"More than one config folder has {group}/{name}.yaml. Give yours another name.")
        return str(name)

    def layer(self, keys: Mapping[str, Any]) -> Layer:
        """Tell choices, such as head=yolo, from values, which may be dotted or nested."""
        values: Config = {}
        choices: Config = {}
        for key, value in plain(keys, keep_objects=True).items():
            if key == "callbacks" and value and isinstance(value, list) and all(isinstance(v, str) for v in value):
                choices[key] = [self.require_option(key, name) for name in value]
            elif isinstance(value, str) and (key in self.groups or (self._folders and value in self.options(key))):
                choices[key] = self.require_option(key, value)
            elif key == "parity" and isinstance(value, bool):
                values["parity.enabled"] = value
            else:
                values[key] = value
        return Layer(nested(values, BY_CLASS_KEYS), choices)

    def draft(self, layers: Sequence[Layer], typed: Layer) -> Draft:
        return merge(self.command, self.groups, self._folders, layers, typed)

    def finish(self, draft: Draft) -> Config:
        """The draft's config, once it is seen to have no unknown key."""
        config = draft.config()
        _require_known_keys(self.command, config, self._known_keys(draft))
        return config

    def _known_keys(self, draft: Draft) -> Config:
        """Those of the command's files, of the files chosen from its groups, and of any saved part."""
        if not self.groups:  # so predict, which must start quickly, calls Hydra only once
            return self._defaults
        saved_parts = [
            replace(layer, values={key: value for key, value in layer.values.items() if key in layer.choices})
            for layer in draft.layers
            if layer.is_saved
        ]
        choices = Layer(choices={group: draft.choices.get(group) for group in self.groups})
        return self.draft([*saved_parts, choices], Layer()).config(resolve=())


def _require_known_keys(command: str, config: Config, known: Config, prefix: str = "") -> None:
    for name, value in config.items():
        key = f"{prefix}{name}"
        if name not in known:
            listed = f"The keys there are: {', '.join(known)}." if prefix else f"See: detector {command} --help"
            raise unknown_key(key, [prefix + each for each in _key_names(known, None if prefix else command)], listed)
        if isinstance(value, str) and not value and not prefix:
            raise InputError(f"{key}= has no value. For its default, leave it out.")
        if isinstance(known[name], dict) and known[name] and key not in FREE_FORM_KEYS:
            # A lone value wipes out the section's keys, which shows even if a later layer sets some of them again.
            if not isinstance(value, dict) or known[name].keys() - value.keys():
                raise InputError(f"{key} is a section. Set its keys: {key}.KEY=VALUE, or {key}={{KEY:VALUE}}.")
            if key != "trainer":  # it takes any argument of Lightning's
                _require_known_keys(command, value, known[name], f"{key}.")


def _key_names(config: Config, command: str | None) -> list[str]:
    """With the command's keys that are read before its config is composed."""
    early = ["config_dir", *(["config"] if command == "train" else [])] if command else []
    return [*config, *(".".join(map(str, path)) for path, _ in leaves(config) if len(path) > 1), *early]


def _read(name: str) -> Config:
    return dict(yaml.safe_load((CONFIGS / f"{name}.yaml").read_bytes()))


def _plugin_folders() -> list[Path]:
    from importlib.metadata import entry_points

    return [Path(folder) for entry in entry_points(group="detector.configs") for folder in entry.load().__path__]

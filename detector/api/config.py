"""Configs: Hydra composes the files, and a user's keys are then set on the plain result.

Values never pass through Hydra's interpolation, so a path or a class name stays exactly as given.
"""

import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hydra import compose as hydra_compose
from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra
from omegaconf import OmegaConf

from detector.core.checking import plain
from detector.core.errors import InputError, require_choice
from detector.core.files import CONFIGS

Config = dict[str, Any]

OPEN_SECTIONS = {
    "trainer",
    "logger_options",
    "class_weights",
    "thresholds",
    "rename_classes",
}  # these take any key
_composing = threading.Lock()


def configure(command: str, keys: Mapping[str, Any], required: Mapping[str, str]) -> Config:
    """A command's config. `required` says, for each key that has no default, what to give."""
    config = override(compose(command), keys)
    for key, meaning in required.items():
        if config[key] is None:
            raise InputError(f"{command} needs {key}=, {meaning}. See: detector {command} --help")
    return config


def compose(command: str, choices: Mapping[str, str] | None = None) -> Config:
    """`choices` picks a file from each config group: ours, or one that an installed package offers."""
    folders = [CONFIGS, *_plugin_folders()] if choices else []
    overrides = []
    for group, choice in (choices or {}).items():
        require_choice(
            group,
            choice,
            sorted({file.stem for folder in folders for file in (folder / group).glob("*.yaml")}),
        )
        overrides.append(f"{group}={choice}")
    if folders[1:]:
        overrides.append(f"hydra.searchpath={[f'file://{folder}' for folder in folders[1:]]}")
    with _own_hydra(), initialize_config_dir(str(CONFIGS), version_base="1.3"):
        return OmegaConf.to_container(hydra_compose(command, overrides), resolve=True)  # type: ignore[return-value]


def override(config: Config, keys: Mapping[str, Any]) -> Config:
    """Set dotted keys, or nested dicts of them, in place. A key that the config lacks is refused."""
    for key, value in plain(dict(keys)).items():
        _set(config, key.split("."), value, "")
    return config


def _set(section: Config, path: list[str], value: Any, prefix: str) -> None:
    name, *rest = path
    if prefix.rstrip(".") in OPEN_SECTIONS:
        section[".".join(path)] = value
        return
    if name not in section or (rest and not isinstance(section[name], dict)):
        require_choice("key", prefix + ".".join(path), [prefix + key for key in section])
    if rest:
        _set(section[name], rest, value, f"{prefix}{name}.")
    elif isinstance(section[name], dict) and isinstance(value, dict):
        for key, each in value.items():
            _set(section[name], str(key).split("."), each, f"{prefix}{name}.")
    elif isinstance(section[name], dict) and "enabled" in section[name]:
        section[name]["enabled"] = value
    elif isinstance(section[name], dict):
        raise InputError(
            f"{prefix}{name} is a section. Set its keys: {prefix}{name}.KEY=VALUE, or {prefix}{name}={{KEY:VALUE}}."
        )
    else:
        section[name] = value


def _plugin_folders() -> list[Path]:
    from importlib.metadata import entry_points

    return [Path(folder) for entry in entry_points(group="detector.configs") for folder in entry.load().__path__]


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and the caller may be a Hydra program too."""
    with _composing:
        callers = GlobalHydra.instance().hydra
        GlobalHydra.instance().clear()
        try:
            yield
        finally:
            GlobalHydra.instance().hydra = callers

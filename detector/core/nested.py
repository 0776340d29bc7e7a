"""Nested dicts of keys, and their paths."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

Config = dict[str, Any]


def leaves(config: Config, above: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each value with its path. An empty dict counts as a value."""
    for key, value in config.items():
        if isinstance(value, dict) and value:
            yield from leaves(value, (*above, key))
        else:
            yield (*above, key), value


def nested(keys: Mapping[Any, Any], tables: Collection[str] = ()) -> Config:
    """Turn dotted keys and paths into dicts; later keys win. Inside one of `tables`, a dot is part of the name."""
    config: Config = {}
    for key, given in keys.items():
        for path, value in [(key, given)] if isinstance(key, tuple) else leaves({key: given}):
            *sections, name = path if isinstance(key, tuple) else _split_at_dots(path, tables)
            section = config
            for each in sections:
                if not isinstance(section.get(each), dict):
                    section[each] = {}
                section = section[each]
            if not (isinstance(value, dict) and isinstance(section.get(name), dict)):
                section[name] = value
    return config


def _split_at_dots(path: tuple[str, ...], tables: Collection[str]) -> list[str]:
    if path[0].partition(".")[0] in tables:
        return [*path[0].split(".", 1), *path[1:]]
    return [part for key in path for part in (key.split(".") if isinstance(key, str) else [key])]

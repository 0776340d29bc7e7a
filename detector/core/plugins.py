"""Finding a head or a coder by its short name.

A model file holds only such names, so it can never choose what gets imported.
"""

import importlib
import pkgutil
from types import ModuleType
from typing import Any

from detector.core.errors import InputError


def find_plugin(name: str, package: ModuleType, attribute: str, group: str) -> Any:
    """`attribute` of the package's module of that name, or else an installed package's entry point."""
    if name in {module.name for module in pkgutil.iter_modules(package.__path__)}:
        found = getattr(importlib.import_module(f"{package.__name__}.{name}"), attribute, None)
        if found is not None:
            return found

    from importlib.metadata import entry_points

    for entry_point in entry_points(group=group, name=name):
        return entry_point.load()
    raise InputError(f"No {attribute.lower()} is named '{name}'. Install the package that offers it in {group}.")

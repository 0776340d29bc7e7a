"""What a network is made of, as plain data that a config gives and a checkpoint stores."""

import importlib
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import takewhile
from typing import Any, Self

from detector.core.checking import checked
from detector.core.errors import InputError, require_choice
from detector.core.plugins import find_plugin
from detector.models.layers import Channels

# A neck's option that is null follows the backbone's key of the same name, so that the two grow together.
SHARED_OPTIONS = ("width", "depth", "activation", "depthwise", "max_channels")


@dataclass(frozen=True)
class Part:
    name: str
    options: dict[str, Any] = field(default_factory=dict)

    def find(self, role: str) -> type:
        """The class of this backbone, neck or head: ours, or one that an installed package offers."""
        package = importlib.import_module(f"detector.models.{role}s")
        return find_plugin(self.name, package, role.upper(), f"detector.{role}s")

    def keywords(self, role: str) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.find(role), eval_str=True).parameters

    def build(self, role: str, *arguments: Any, **offered: Any) -> Any:
        """The options are checked against the constructor's annotations. `offered` goes only to one that asks."""
        keywords, prefix = self.keywords(role), "head.layers." if role == "head" else f"{role}."
        known = [name for name in list(keywords)[len(arguments) :] if name not in offered]
        for name in self.options:
            require_choice("key", prefix + name, [prefix + each for each in known])
        options = {name: value for name, value in offered.items() if name in keywords}
        for name in known:
            annotation, default = keywords[name].annotation, keywords[name].default
            if name in self.options or default is inspect.Parameter.empty:
                kind = Any if annotation is inspect.Parameter.empty else annotation
                options[name] = checked(self.options.get(name), kind, prefix + name)
        return self.find(role)(*arguments, **options)


@dataclass(frozen=True)
class Architecture:
    backbone: Part
    neck: Part
    head: Part
    # After pruning: the input and output channels of convolutions and BatchNorms.
    channels: dict[str, tuple[Channels, Channels]] = field(default_factory=dict)
    skipped: tuple[str, ...] = ()  # residual blocks that pruning took out whole
    # The class ids that each head finds, where keep_classes=true has added branches. The first head's start at 0.
    head_classes: tuple[tuple[int, ...], ...] = ()
    shared_strides: tuple[int, ...] = ()  # down to which each branch shares the backbone

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> Self:
        """From a config's `backbone`, `neck` and `head` sections."""
        backbone, neck, head = (dict(config[role]) for role in ("backbone", "neck", "head"))
        family, neck_name = backbone.pop("family", None), neck.pop("name", None)
        neck |= {key: backbone.get(key) for key in SHARED_OPTIONS if neck.get(key, 0) is None}
        taken = Part(checked(family, str, "backbone.family")).keywords("backbone")
        return cls(
            Part(family, {key: each for key, each in backbone.items() if key in taken or key not in SHARED_OPTIONS}),
            Part(checked(neck_name, str, "neck.name"), {key: each for key, each in neck.items() if each is not None}),
            Part(head["name"], checked(head.get("layers", {}), dict, "head.layers")),
        )

    @property
    def head_prefixes(self) -> list[str]:
        """What comes before `backbone.`, `neck.` and `head.` in the names of each head's layers."""
        return ["", *(f"branches.{index}." for index in range(len(self.shared_strides)))]

    def classes_by_head(self, class_count: int) -> tuple[tuple[int, ...], ...]:
        heads = self.head_classes or (tuple(range(class_count)),)
        in_order = list(dict.fromkeys(class_id for class_ids in heads for class_id in class_ids))
        is_whole = len(heads) == len(self.shared_strides) + 1 and all(0 < len(ids) == len(set(ids)) for ids in heads)
        if not is_whole or in_order != list(range(class_count)):
            raise InputError(f"The architecture's heads do not find the model's {class_count} classes.")
        return heads

    def pruned_like(self, other: Self) -> Self:
        """With what pruning did to each of the other's parts that is the same as ours."""
        ours, theirs = self.completed(), other.completed()
        roles = takewhile(lambda role: getattr(ours, role) == getattr(theirs, role), ("backbone", "neck", "head"))
        starts = tuple(f"{role}." for role in roles)
        return replace(
            self,
            channels={name: each for name, each in other.channels.items() if name.startswith(starts)},
            skipped=tuple(name for name in other.skipped if name.startswith(starts)),
        )

    def completed(self) -> Self:
        """With every option that was left out at its default, for comparing."""
        parts: dict[str, Any] = {}
        for role in ("backbone", "neck", "head"):
            part = getattr(self, role)
            parts[role] = Part(
                part.name, {key: each.default for key, each in part.keywords(role).items()} | part.options
            )
        return replace(self, **parts)

    def sections(self) -> dict[str, dict[str, Any]]:
        """The config's sections that give this architecture."""
        shared = {key: value for key, value in self.neck.options.items() if key in SHARED_OPTIONS}
        backbone = {"family": self.backbone.name, **shared, **self.backbone.options}
        neck = self.neck.options | {key: None for key, value in shared.items() if backbone[key] == value}
        head = {"name": self.head.name, "neck": self.neck.name, "layers": dict(self.head.options)}
        return {"backbone": backbone, "neck": {"name": self.neck.name, **neck}, "head": head}

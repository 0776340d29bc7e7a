"""detector.train"""

import io
import os
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

from detector.api.config import Config, compose, override
from detector.api.data import DataKeys, for_training
from detector.api.load import model_file
from detector.api.quiet import quiet
from detector.core.checking import checked, plain
from detector.core.console import command_line, say
from detector.core.errors import InputError, first_line
from detector.datasets.generated import BUILTIN

if TYPE_CHECKING:
    from detector.models.checkpoint import Checkpoint
    from detector.training.run import TrainedRun

GROUPS = ("head", "backbone", "experiment")
QAT_RECIPE = {
    "optimizer.learning_rate": 5e-5,
    "optimizer.weight_decay": 0.0,
    "optimizer.ema": 0.3,
    "augment.calm": 1.0,
    "refit_anchors": False,
}
# What a resumed run may change. Anything else would make it another run.
RESUMABLE = {"resume", "epochs", "trainer", "data", "workers", "cache_gb", "validate_every", "logger", "logger_options"}


def train(**keys: Any) -> "TrainedRun":
    """Train a detector. Takes the keys of `detector train`; give dotted ones as dicts: trainer={"devices": 2}."""
    keys = {key: value for key, value in plain(keys).items() if value is not None}
    if "trainer.max_epochs" in keys or "max_epochs" in keys.get("trainer", ()):  # Lightning's name for the same thing
        keys["epochs"] = keys.pop("trainer.max_epochs", None) or keys["trainer"].pop("max_epochs")
    is_ddp_child = os.environ.get("LOCAL_RANK", "0") != "0"
    with quiet(), redirect_stdout(io.StringIO()) if is_ddp_child else nullcontext():
        config, source = _resumed(keys) if "resume" in keys else _fresh(keys)
        data = checked(config, DataKeys)
        parent = source or _last_checkpoint(config["resume"])
        training_data = for_training(data, checked(config["seed"], int, "seed") % 2**32, parent)

        from detector.training.run import fit
        from detector.training.settings import TrainSettings

        settings = checked(config, TrainSettings)
        saved = (
            config
            | data.portable()
            | {"weights": settings.weights and str(settings.weights.absolute()), "resume": None}
        )
        run = fit(
            settings,
            saved,
            training_data,
            source,
            data.portable(),
            renamed_classes=data.rename_classes,
        )
    say(f"Best mAP50-95 {run.map:.3f}, mAP50 {run.map50:.3f}. Wrote {run.best} and {run.folder / 'report.html'}")
    say(f"Next: {command_line('export', model=run.best, format='tflite')}")
    return run


def _fresh(keys: dict[str, Any]) -> tuple[Config, "Checkpoint | None"]:
    choices = {group: keys[group] for group in GROUPS if isinstance(keys.get(group), str)}
    values = {key: value for key, value in keys.items() if key not in choices}
    source = _read_weights(keys.get("weights"))
    inherited: dict[str, Any] = {"data": BUILTIN}
    if source and "experiment" not in choices:
        choices.setdefault("head", source.description.architecture.head)
    if keys.get("data", BUILTIN) == BUILTIN and not keys.get("qat"):
        choices = {"experiment": "builtin"} | choices
    config = compose("train", choices)
    if source and "experiment" not in keys:
        inherited |= _inherit(config, source, "backbone" in choices, bool(keys.get("qat")), "data" in keys)
    return override(override(config, inherited), values) | {"chosen": choices}, source


def _inherit(config: Config, source: "Checkpoint", own_backbone: bool, qat: bool, own_data: bool) -> dict[str, Any]:
    """Puts the source's architecture into the config, and returns the other keys that it brings."""
    card, architecture = source.card, source.description.architecture
    if not own_backbone:
        config["backbone"] = plain(architecture.backbone)
    if config["head"]["name"] == architecture.head:
        config["head"] |= {
            "coder": plain(card.constants),
            "resize": card.resize,
            "merging": plain(card.merging),
        }
        config["head"] |= {} if own_backbone else {"neck": architecture.neck}
    is_ours = bool(source.description.data)
    keys: dict[str, Any] = {"image_size": card.image_size} if is_ours else {}
    if qat:  # it goes on from where the source stopped, on the same split
        keys |= QAT_RECIPE | {
            "thresholds": card.thresholds,
            "tile": card.tile_scale is not None,
            "tile_scale": card.tile_scale,
        }
        keys |= {"rename_classes": card.renamed_classes} if own_data else source.description.data
    return keys


def _resumed(keys: dict[str, Any]) -> tuple[Config, "Checkpoint | None"]:
    folder = checked(keys["resume"], Path, "resume")
    folder = folder.parent if folder.is_file() else folder
    try:
        saved = yaml.safe_load((folder / "config.yaml").read_bytes())
        chosen = saved["chosen"]
    except (OSError, yaml.YAMLError, KeyError, TypeError) as error:
        raise InputError(f"resume={folder} must be a run's folder, with its config.yaml: {first_line(error)}") from None

    # The first command, given again with resume=, changes nothing and is accepted.
    changes = {key: value for key, value in keys.items() if chosen.get(key) != value and key not in ("out", "weights")}
    config = override(
        plain(saved), {key: value for key, value in changes.items() if key not in GROUPS} | {"resume": folder}
    )
    saved["optimizer"]["learning_rate"] = config["optimizer"]["learning_rate"]  # the remedy for divergence
    for key in changes:
        section = key.partition(".")[0]
        if key in GROUPS or (section not in RESUMABLE and config[section] != saved[section]):
            raise InputError(
                f"A resumed run cannot change {key}. Start a new one from its weights: weights={folder / 'best.ckpt'}"
            )
    if "out" in keys and Path(keys["out"]).resolve() != folder.resolve():
        raise InputError(f"A resumed run stays in {folder}. Leave out out=, or copy the folder first.")
    killed_at_the_start = not (folder / "last.ckpt").exists()
    return config, _read_weights(config["weights"]) if killed_at_the_start else None


def _last_checkpoint(run: Path | None) -> "Checkpoint | None":
    return _read_weights(str(Path(run, "last.ckpt"))) if run and Path(run, "last.ckpt").exists() else None


def _read_weights(path: object) -> "Checkpoint | None":
    if path is None:
        return None
    file = model_file(checked(path, Path, "weights"))

    from detector.models.checkpoint import read_checkpoint

    return read_checkpoint(file)

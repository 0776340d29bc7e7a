"""detector.train"""

import io
import os
from contextlib import nullcontext, redirect_stdout
from typing import TYPE_CHECKING, Any

from detector.api.data import DataKeys, for_training
from detector.api.objects import with_objects, without_objects
from detector.api.quiet import quiet
from detector.api.train_config import last_checkpoint, train_config
from detector.core.checking import checked
from detector.core.console import command_line, say
from detector.zoo.model_files import portable

if TYPE_CHECKING:
    from detector.training.run import TrainedRun


def train(**keys: Any) -> "TrainedRun":
    """Train a detector. Takes the keys of `detector train`; give dotted ones as dicts: trainer={"devices": 2}."""
    is_later_rank = any(os.environ.get(name, "0") != "0" for name in ("RANK", "LOCAL_RANK", "SLURM_PROCID"))
    with quiet(), redirect_stdout(io.StringIO()) if is_later_rank else nullcontext():
        config, source = train_config(keys)
        data = checked(config, DataKeys)
        parent = source or last_checkpoint(config["resume"])
        training_data = for_training(data, checked(config["seed"], int, "seed") % 2**32, parent)

        from detector.training.run import fit
        from detector.training.settings import TrainSettings

        settings = checked(with_objects(config), TrainSettings)
        weights = settings.weights and portable(settings.weights)
        saved = without_objects(config) | data.portable() | {"weights": weights, "out": None, "resume": None}
        run = fit(settings, saved, training_data, source, data.portable(), renamed_classes=data.rename_classes)
    say(f"Best mAP50-95 {run.map:.3f}, mAP50 {run.map50:.3f}. Wrote {run.best} and {run.folder / 'report.html'}")
    say(f"Next: {command_line('export', model=run.best, format='tflite')}")
    return run

"""Reading where a saved run had got to, whichever version of detector saved it."""

from pathlib import Path
from typing import Any

import torch

from detector.core.errors import InputError
from detector.training.data.datamodule import DetectorDataModule

DATA_STATE = DetectorDataModule.__qualname__  # Lightning's key for it


def bring_up_to_date(checkpoint: dict[str, Any]) -> None:
    """Runs of format version 1 had no DataModule and no scheduler, and kept their place with their history."""
    if place := checkpoint["progress"].pop("place", None):
        checkpoint[DATA_STATE] = {"place": place}
        checkpoint["lr_schedulers"] = [{"step": checkpoint["global_step"]}]


def require_resumable(last: Path, epochs: int) -> None:
    checkpoint = torch.load(last, map_location="cpu", weights_only=True, mmap=True)
    if not {"progress", "optimizer_states"} <= set(checkpoint):
        raise InputError(f"{last} holds a model, and no run to go on with. Start a new run with weights={last}.")
    bring_up_to_date(checkpoint)
    epoch, batch = checkpoint[DATA_STATE]["place"]
    if (begun := epoch + bool(batch)) > epochs:
        raise InputError(f"This run has reached epoch {begun}, so epochs= cannot be lower.")

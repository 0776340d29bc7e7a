"""From a folder of labelled images to a small object detector running on a device.

Each name is imported when first used, so that running an exported file never loads torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detector.api.benchmark import benchmark
    from detector.api.check import check
    from detector.api.compress import compress
    from detector.api.evaluate import evaluate
    from detector.api.export import export
    from detector.api.load import load
    from detector.api.network import network
    from detector.api.predict import predict
    from detector.api.train import lightning, train
    from detector.core.detections import Detections
    from detector.core.errors import InputError, ParityError
    from detector.training.data.datamodule import DetectorDataModule
    from detector.training.module import DetectorModule

__all__ = [
    "Detections",
    "DetectorDataModule",
    "DetectorModule",
    "InputError",
    "ParityError",
    "benchmark",
    "check",
    "compress",
    "evaluate",
    "export",
    "lightning",
    "load",
    "network",
    "predict",
    "train",
]

_HOMES = {
    "Detections": "core.detections",
    "InputError": "core.errors",
    "ParityError": "core.errors",
    "DetectorDataModule": "training.data.datamodule",
    "DetectorModule": "training.module",
    "lightning": "api.train",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'detector' has no attribute '{name}'")
    return getattr(importlib.import_module(f"detector.{_HOMES.get(name, f'api.{name}')}"), name)


def __dir__() -> list[str]:
    return __all__

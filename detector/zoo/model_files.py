"""Which file `model=` or `weights=` means, and whether it opens as a checkpoint."""

import mmap
from difflib import get_close_matches
from pathlib import Path

from detector.core.card import METADATA_KEY
from detector.core.errors import InputError
from detector.runtime.exported import EXPORTED_SUFFIXES, open_backend, output_shapes
from detector.zoo.catalogue import catalogue, find_published

YOLOX_STRIDES = (8, 16, 32)


def model_file(path: Path) -> Path:
    """A file, a run's folder, which stands for its best checkpoint, or else a published detector's name."""
    if (file := _local(path)).is_file():
        return file
    if published := find_published(str(path)):
        from detector.zoo.download import fetch

        return fetch(published)
    nearest = get_close_matches(str(path), [each.name for each in catalogue()], n=1, cutoff=0.75)
    hint = f" Did you mean {nearest[0]}?" if nearest else ""
    raise InputError(f"The model file {file} does not exist.{hint} For published models, see: detector models")


def portable(path: Path) -> str:
    """As text that means the same model from any working folder."""
    published = None if _local(path).is_file() else find_published(str(path))
    return published.name if published else str(path.absolute())


def is_export(file: Path) -> bool:
    """YOLOX publishes its weights as ONNX. Such a file is no export here: it is imported, as a checkpoint is."""
    return file.suffix.lower() in EXPORTED_SUFFIXES and not (file.suffix.lower() == ".onnx" and _is_yolox(file))


def _is_yolox(file: Path) -> bool:
    """It has no card, and one output with a row for each cell. No torch is needed to tell, and ours are not opened."""
    if not file.stat().st_size:
        return False
    with file.open("rb") as content, mmap.mmap(content.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if data.rfind(METADATA_KEY.encode()) >= 0:
            return False
    backend = open_backend(file, threads=1)
    if not backend.fixed_size:
        return False
    (height, width), shapes = backend.fixed_size, output_shapes(file, backend, backend.fixed_size)
    cells = sum((height // stride) * (width // stride) for stride in YOLOX_STRIDES)
    return len(shapes) == 1 and len(shapes[0]) == 2 and shapes[0][0] == cells != shapes[0][1]  # YOLOv8's are columns


def _local(path: Path) -> Path:
    return path / "best.ckpt" if path.is_dir() else path

"""The built-in dataset: shapes on cluttered backgrounds, drawn on first use and saved as a YOLO folder."""

import tempfile
from pathlib import Path

import cv2
import numpy as np

from detector.core import boxes as geometry
from detector.core.files import cache_folder, make_folder
from detector.core.images import write_image

BUILTIN = "builtin"  # what data= and source= call it
CLASS_NAMES = ("circle", "square", "triangle")
FRAME_SIZES = ((192, 256), (256, 192), (160, 256))  # none is square, so that padding is always exercised
SPLIT_SIZES = {"train": 400, "val": 80}


def builtin_dataset() -> Path:
    cache = cache_folder()
    folder = cache / "shapes-1"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=make_folder(cache)) as scratch:
            draft = write_shapes(Path(scratch) / "shapes", SPLIT_SIZES)
            if not folder.exists():  # another process may have been quicker
                draft.rename(folder)
    return folder


def write_shapes(folder: Path, split_sizes: dict[str, int], seed: int = 0) -> Path:
    random = np.random.default_rng(seed)
    for split, count in split_sizes.items():
        images, labels = make_folder(folder / "images" / split), make_folder(folder / "labels" / split)
        for index in range(count):
            pixels, rows = _scene(random)
            write_image(images / f"{split}_{index:04}.jpg", pixels)
            (labels / f"{split}_{index:04}.txt").write_text("".join(rows))
    index_lines = [
        *(f"{split}: images/{split}" for split in split_sizes),
        f"names: [{', '.join(CLASS_NAMES)}]",
    ]
    (folder / "data.yaml").write_text("\n".join(index_lines) + "\n")
    return folder


def _scene(random: np.random.Generator) -> tuple[np.ndarray, list[str]]:
    height, width = FRAME_SIZES[random.integers(len(FRAME_SIZES))]
    pixels = cv2.resize(random.integers(0, 100, (4, 4, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)
    for start, end in random.integers(0, (width, height), (4, 2, 2)).tolist():
        cv2.line(pixels, start, end, random.integers(0, 160, 3).tolist(), 1, cv2.LINE_AA)

    placed, rows = np.zeros((0, 4)), []
    for _ in range(random.integers(2, 7)):
        side = int(random.integers(36, 88))
        left, top = random.integers(0, (width - side, height - side)).tolist()
        box = np.array([[left, top, left + side, top + side]])
        if geometry.intersections(box, placed).any():
            continue
        placed, class_id = np.concatenate([placed, box]), int(random.integers(len(CLASS_NAMES)))
        patch = pixels[top : top + side, left : left + side]
        patch[_mask(CLASS_NAMES[class_id], side)] = random.permutation([255, *random.integers(60, 256, 2)])
        fractions = np.array([left + side / 2, top + side / 2, side, side]) / (width, height, width, height)
        rows.append(" ".join([str(class_id), *(f"{value:.6f}" for value in fractions)]) + "\n")
    return pixels, rows


def _mask(shape: str, side: int) -> np.ndarray:
    y, x = (np.indices((side, side)) + 0.5) / side - 0.5
    return {"circle": x**2 + y**2 <= 0.25, "square": abs(x) <= 0.5, "triangle": 2 * abs(x) <= y + 0.5}[shape]

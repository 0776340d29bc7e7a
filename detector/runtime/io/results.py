"""Writing detections as they come: detections.json, and labels for annotation tools."""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Size
from detector.core.detections import Detections
from detector.core.errors import InputError
from detector.core.files import atomic, make_folder, write_text

DETECTIONS = "detections.json"


@dataclass(frozen=True)
class Result:
    name: Path
    frame: int | None
    size: Size
    found: Detections

    @property
    def image_name(self) -> Path:
        """For a video, the name that this frame would have if extracted."""
        return self.name if self.frame is None else self.name.with_name(f"{self.name.stem}_{self.frame:06}.jpg")

    def rows(self, boxes: np.ndarray, digits: int = 2) -> Iterator[tuple[list[float], float, int]]:
        scores = self.found.scores.astype(float).round(5)
        return zip(
            boxes.astype(float).round(digits).tolist(),
            scores.tolist(),
            self.found.class_ids.tolist(),
            strict=True,
        )


Write = Callable[[Result], None]


class _JsonItems:
    """The inside of a JSON array, an item to a line, so that memory does not grow with it."""

    def __init__(self, file: IO[str]) -> None:
        self._file, self.count = file, 0

    def add(self, item: object) -> None:
        self._file.write((",\n" if self.count else "\n") + json.dumps(item))
        self.count += 1


@contextmanager
def detections_writer(folder: Path, names: Sequence[str]) -> Iterator[Write]:
    def write(result: Result) -> None:
        frame = {} if result.frame is None else {"frame": result.frame}
        found = [
            {"box": box, "score": score, "class_id": id_, "name": names[id_]}
            for box, score, id_ in result.rows(result.found.boxes)
        ]
        items.add(
            {
                "image": result.name.as_posix(),
                **frame,
                "height": result.size[0],
                "width": result.size[1],
                "detections": found,
            }
        )

    with atomic(folder / DETECTIONS) as draft, draft.open("w") as file:
        items = _JsonItems(file)
        file.write("[")
        yield write
        file.write("\n]\n")


@contextmanager
def coco_writer(folder: Path, names: Sequence[str]) -> Iterator[Write]:
    def write(result: Result) -> None:
        images.add(
            {
                "id": images.count + 1,
                "file_name": result.image_name.as_posix(),
                "height": result.size[0],
                "width": result.size[1],
            }
        )
        for box, score, class_id in result.rows(geometry.to_xywh(result.found.boxes)):
            ids = {"id": annotations.count + 1, "image_id": images.count, "category_id": class_id + 1}
            annotations.add({**ids, "bbox": box, "area": round(box[2] * box[3], 2), "iscrowd": 0, "score": score})

    with (
        atomic(folder / "coco.json") as draft,
        draft.open("w") as file,
        tempfile.TemporaryFile("w+", dir=folder) as later,
    ):
        images, annotations = _JsonItems(file), _JsonItems(later)
        categories = [{"id": id_, "name": name} for id_, name in enumerate(names, start=1)]
        file.write(f'{{"categories": {json.dumps(categories)},\n"images": [')
        yield write
        file.write('\n],\n"annotations": [')
        later.seek(0)
        shutil.copyfileobj(later, file)
        file.write("\n]}\n")


@contextmanager
def yolo_writer(folder: Path, names: Sequence[str]) -> Iterator[Write]:
    def write(result: Result) -> None:
        boxes = result.found.boxes / np.tile(result.size[::-1], 2)
        centred = np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, geometry.sizes(boxes)], axis=1)
        lines = [" ".join([str(id_), *(f"{value:.6f}" for value in box)]) for box, _, id_ in result.rows(centred, 6)]
        _write_lines(folder / "yolo" / "labels" / result.image_name.with_suffix(".txt"), lines)

    _write_lines(folder / "yolo" / "classes.txt", [" ".join(name.splitlines()) for name in names])
    yield write


@contextmanager
def kitti_writer(folder: Path, names: Sequence[str]) -> Iterator[Write]:
    """15 fields and no score, since TAO refuses a sixteenth in labels."""
    words = [re.sub(r"\s+", "_", name) for name in names]

    def write(result: Result) -> None:
        lines = [
            f"{words[id_]} 0 0 0 {' '.join(map(str, box))} 0 0 0 0 0 0 0"
            for box, _, id_ in result.rows(result.found.boxes)
        ]
        _write_lines(folder / "kitti" / "labels" / result.image_name.with_suffix(".txt"), lines)

    yield write


LABEL_WRITERS = {"coco": coco_writer, "yolo": yolo_writer, "kitti": kitti_writer}


def require_distinct_stems(names: Sequence[Path]) -> None:
    seen: dict[Path, Path] = {}
    for name in names:
        if (other := seen.setdefault(name.with_suffix(""), name)) != name:
            raise InputError(f"{other} and {name} would be written under one name. Rename one.")


def _write_lines(path: Path, lines: Sequence[str]) -> None:
    make_folder(path.parent)
    write_text(path, "".join(f"{line}\n" for line in lines))

"""A writer for each format of pre-labels."""

import glob
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Size
from detector.core.detections import Detections
from detector.core.json_items import JsonItems
from detector.core.outputs import Outputs
from detector.datasets.coco_json import CocoRecords
from detector.datasets.dataset import Sample
from detector.runtime.io.sources import Source

SHARED_FILES = {"coco": "coco.json", "yolo": "yolo/classes.txt"}
LABEL_FOLDERS = {"yolo": "yolo/labels", "kitti": "kitti/labels"}  # of the formats that have a file for each image


@dataclass(frozen=True)
class Result:
    name: Path
    frame: int | None
    size: Size
    found: Detections

    @property
    def image_name(self) -> Path:
        """For a video, the name that this frame would have if extracted."""
        return self.name if self.frame is None else _frame_name(self.name, self.frame)

    @property
    def scores(self) -> list[float]:
        return self.found.scores.astype(float).round(5).tolist()

    def rows(self, boxes: np.ndarray, digits: int = 2) -> Iterator[tuple[list[float], float, int]]:
        return zip(
            boxes.astype(float).round(digits).tolist(),
            self.scores,
            self.found.class_ids.tolist(),
            strict=True,
        )


Write = Callable[[Result], None]


@contextmanager
def coco_writer(outputs: Outputs, names: Sequence[str]) -> Iterator[Write]:
    records = CocoRecords(names, digits=2)

    def write(result: Result) -> None:
        found = result.found
        sample = Sample(result.image_name, *result.size, found.boxes, found.class_ids, np.zeros(len(found), bool))
        image, boxes = records.add(sample, result.scores)
        images.add(image)
        for box in boxes:
            annotations.add(box)

    with (
        outputs.draft(outputs.folder / SHARED_FILES["coco"]) as draft,
        draft.open("w") as file,
        tempfile.TemporaryFile("w+", dir=outputs.folder) as annotations_file,
    ):
        images, annotations = JsonItems(file), JsonItems(annotations_file)
        file.write(f'{{"categories": {json.dumps(records.categories())},\n"images": [')
        yield write
        file.write('\n],\n"annotations": [')
        annotations_file.seek(0)
        shutil.copyfileobj(annotations_file, file)
        file.write("\n]}\n")


@contextmanager
def yolo_writer(outputs: Outputs, names: Sequence[str]) -> Iterator[Write]:
    def write(result: Result) -> None:
        boxes = result.found.boxes / np.tile(result.size[::-1], 2)
        centred = np.concatenate([(boxes[:, :2] + boxes[:, 2:]) / 2, geometry.sizes(boxes)], axis=1)
        lines = [" ".join([str(id_), *(f"{value:.6f}" for value in box)]) for box, _, id_ in result.rows(centred, 6)]
        _write_lines(outputs, _label_path(outputs.folder, "yolo", result.image_name), lines)

    _write_lines(outputs, outputs.folder / SHARED_FILES["yolo"], [" ".join(name.splitlines()) for name in names])
    yield write


@contextmanager
def kitti_writer(outputs: Outputs, names: Sequence[str]) -> Iterator[Write]:
    """15 fields and no score, since TAO refuses a sixteenth in labels."""
    words = [re.sub(r"\s+", "_", name) for name in names]

    def write(result: Result) -> None:
        lines = [
            f"{words[id_]} 0 0 0 {' '.join(map(str, box))} 0 0 0 0 0 0 0"
            for box, _, id_ in result.rows(result.found.boxes)
        ]
        _write_lines(outputs, _label_path(outputs.folder, "kitti", result.image_name), lines)

    yield write


WRITERS = {"coco": coco_writer, "yolo": yolo_writer, "kitti": kitti_writer}


def shared_paths(folder: Path, formats: Sequence[str]) -> list[Path]:
    """The files that these formats write once, for all sources."""
    return [folder / SHARED_FILES[name] for name in formats if name in SHARED_FILES]


def label_paths(folder: Path, formats: Sequence[str], source: Source) -> list[Path]:
    """The files that they write for one source. For a video: its first frame's, and any other's that exists."""
    name = _frame_name(source.name, 0) if source.is_video else source.name
    paths = [_label_path(folder, each, name) for each in formats if each in LABEL_FOLDERS]
    if source.is_video:
        any_frame = f"{glob.escape(source.name.stem)}_{'[0-9]' * 6}.txt"
        paths += [existing for path in paths for existing in path.parent.glob(any_frame)]
    return paths


def frame_namesakes(formats: Sequence[str], sources: Sequence[Source]) -> Iterator[tuple[Source, Source]]:
    """Each video and image for which the labels of one of the video's frames would replace the image's."""
    if LABEL_FOLDERS.keys().isdisjoint(formats):
        return
    videos = {(each.name.parent, each.name.stem): each for each in sources if each.is_video}
    for image in (each for each in sources if not each.is_video):
        frame = re.fullmatch(r"(.+)_[0-9]{6}", image.name.stem)
        if frame and (video := videos.get((image.name.parent, frame[1]))):
            yield video, image


def _frame_name(video: Path, frame: int) -> Path:
    return video.with_name(f"{video.stem}_{frame:06}.jpg")


def _label_path(folder: Path, label_format: str, image_name: Path) -> Path:
    return folder / LABEL_FOLDERS[label_format] / image_name.with_suffix(".txt")


def _write_lines(outputs: Outputs, path: Path, lines: Sequence[str]) -> None:
    outputs.write_text(path, "".join(f"{line}\n" for line in lines))

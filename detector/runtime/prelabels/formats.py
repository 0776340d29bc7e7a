"""A writer for each format of pre-labels. Each fills a folder that is a whole dataset."""

import html
import json
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import ClassVar, NamedTuple
from urllib.parse import quote

import numpy as np
import yaml

from detector.core import boxes as geometry
from detector.core.errors import InputError
from detector.core.json_items import JsonItems
from detector.core.outputs import Outputs
from detector.datasets.coco_json import CocoRecords, Record
from detector.datasets.dataset import Sample
from detector.datasets.layout.pre_labels import GAP_NAME, IMAGE_FOLDER_KEY, LONE_COCO
from detector.runtime.prelabels.images import BROWSER_SUFFIXES, TIFF_SUFFIXES, name_among
from detector.runtime.prelabels.numbering import Numbering

MOST_UNUSED_IDS = 10_000


class PreLabelled(NamedTuple):
    sample: Sample  # its path is the image's name among the sources
    scores: np.ndarray
    uncertainty: float
    look: np.ndarray

    @property
    def rounded_scores(self) -> list[float]:
        return self.scores.astype(float).round(5).tolist()

    @property
    def fractions(self) -> np.ndarray:
        return self.sample.boxes.astype(float) / np.tile([self.sample.width, self.sample.height], 2)


class Format:
    name: ClassVar[str]
    image_folder: ClassVar[str] = "images"
    suffixes: ClassVar[frozenset[str]] = BROWSER_SUFFIXES | TIFF_SUFFIXES

    def __init__(self, outputs: Outputs, numbering: Numbering, credit: str) -> None:
        self.folder = outputs.folder / self.name
        self._outputs, self._numbering, self._credit = outputs, numbering, credit

    def image_path(self, name: Path) -> Path:
        return self.folder / self.image_folder / name_among(self.suffixes, name)

    def paths_of(self, name: Path) -> list[Path]:
        """The files that are written for one image."""
        return [self.image_path(name)]

    def shared_paths(self) -> list[Path]:
        return []

    def require_joinable(self, is_rewritten: Callable[[Path], bool]) -> None:
        """Refuse if this run would change the meaning of what an earlier one left in the folder."""

    def start(self) -> None:
        pass

    def add(self, image: PreLabelled) -> None:
        pass

    def write_lists(self, images: Sequence[PreLabelled], by_priority: Sequence[PreLabelled]) -> None:
        pass


class Coco(Format):
    """Laid out as CVAT imports it. The same labels also lie outside the folder, to go with the user's own images."""

    name, image_folder = "coco", "images/train"

    def shared_paths(self) -> list[Path]:
        return [self.folder / "annotations" / "instances_train.json", self._outputs.folder / LONE_COCO]

    def write_lists(self, images: Sequence[PreLabelled], by_priority: Sequence[PreLabelled]) -> None:
        inside, lone = self.shared_paths()
        self._write(inside, f"../{self.image_folder}", images)
        self._write(lone, f"{self.name}/{self.image_folder}", images)

    def _write(self, path: Path, image_folder: str, images: Sequence[PreLabelled]) -> None:
        info = {"description": self._credit, IMAGE_FOLDER_KEY: image_folder}
        records = CocoRecords(self._numbering.names, digits=2, ids=self._numbering.ids(self.name, first=1))
        with self._outputs.draft(path) as draft, draft.open("w") as file:
            file.write(f'{{"info": {json.dumps(info)},\n"categories": {json.dumps(records.categories())},\n"images": [')
            items = JsonItems(file)
            for image_id, (sample, *_) in enumerate(images, 1):
                items.add(records.image(image_id, replace(sample, path=name_among(self.suffixes, sample.path))))
            file.write('\n],\n"annotations": [')
            items = JsonItems(file)
            for image_id, image in enumerate(images, 1):
                for annotation in records.annotations(image_id, image.sample, image.rounded_scores):
                    items.add(annotation)
            file.write("\n]}\n")


class _FilePerImage(Format):
    def paths_of(self, name: Path) -> list[Path]:
        return [self.image_path(name), self._label_path(name)]

    def add(self, image: PreLabelled) -> None:
        self._outputs.write_text(self._label_path(image.sample.path), _lines(self._rows(image)))

    def _rows(self, image: PreLabelled) -> Iterable[str]:
        raise NotImplementedError

    def _label_path(self, name: Path) -> Path:
        return self.folder / "labels" / name.with_suffix(".txt")


class Yolo(_FilePerImage):
    name = "yolo"

    def __init__(self, outputs: Outputs, numbering: Numbering, credit: str) -> None:
        super().__init__(outputs, numbering, credit)
        self._ids = numbering.ids(self.name, first=0)
        by_id = dict(zip(self._ids, numbering.names, strict=True))
        if max(by_id) > len(by_id) + MOST_UNUSED_IDS:
            raise InputError(f"The class id {max(by_id):,} is too large for a list of names. Leave out data=.")
        # Most programs number a class by its place in the list, so a gap in the ids needs a name too.
        self._names = [" ".join(by_id.get(id_, GAP_NAME.format(id_)).splitlines()) for id_ in range(max(by_id) + 1)]

    def shared_paths(self) -> list[Path]:
        return [self.folder / "classes.txt", self.folder / "data.yaml"]

    def require_joinable(self, is_rewritten: Callable[[Path], bool]) -> None:
        classes, _ = self.shared_paths()
        is_renumbered = classes.exists() and classes.read_text("utf-8").splitlines() != self._names
        if is_renumbered and not all(map(is_rewritten, (self.folder / "labels").rglob("*.txt"))):
            raise InputError(f"{self.folder} has other images' labels, in other classes. Choose another out=.")

    def start(self) -> None:
        classes, index = self.shared_paths()
        self._outputs.write_text(classes, _lines(self._names))
        settings = {"description": self._credit, "train": self.image_folder, "names": dict(enumerate(self._names))}
        self._outputs.write_text(index, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))

    def _rows(self, image: PreLabelled) -> Iterable[str]:
        boxes = image.fractions
        centred = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, geometry.sizes(boxes)])
        for index, box in zip(image.sample.class_ids, centred, strict=True):
            yield " ".join([str(self._ids[index]), *(f"{value:.6f}" for value in box)])


class Kitti(_FilePerImage):
    """15 fields and no score, since TAO refuses a sixteenth in labels."""

    name = "kitti"

    def _rows(self, image: PreLabelled) -> Iterable[str]:
        for index, box in zip(image.sample.class_ids, image.sample.boxes.astype(float).round(2), strict=True):
            word = re.sub(r"\s+", "_", self._numbering.names[index])
            yield f"{word} 0 0 0 {' '.join(map(str, box))} 0 0 0 0 0 0 0"


class LabelStudio(Format):
    """Tasks with predictions, in the order in which to label them, and the labelling interface that they are for."""

    name, suffixes = "label_studio", BROWSER_SUFFIXES

    def shared_paths(self) -> list[Path]:
        return [self.folder / "tasks.json", self.folder / "label_config.xml"]

    def write_lists(self, images: Sequence[PreLabelled], by_priority: Sequence[PreLabelled]) -> None:
        tasks, config = self.shared_paths()
        with self._outputs.draft(tasks) as draft, draft.open("w") as file:
            file.write("[")
            items = JsonItems(file)
            for image in by_priority:
                items.add(self._task(image))
            file.write("\n]\n")
        lines = [
            "<View>",
            '  <Image name="image" value="$image" zoom="true"/>',
            '  <RectangleLabels name="label" toName="image" canRotate="false">',
            *(f'    <Label value="{html.escape(name)}"/>' for name in self._numbering.names),
            "  </RectangleLabels>",
            "</View>",
        ]
        self._outputs.write_text(config, _lines(lines))

    def _task(self, image: PreLabelled) -> Record:
        sample = image.sample
        percents = geometry.to_xywh(100 * image.fractions).round(5).tolist()
        regions = [
            {
                "id": f"box{number}",
                "type": "rectanglelabels",
                "from_name": "label",
                "to_name": "image",
                "original_width": sample.width,
                "original_height": sample.height,
                "image_rotation": 0,
                "score": score,
                "value": dict(zip(("x", "y", "width", "height"), box, strict=True))
                | {"rotation": 0, "rectanglelabels": [self._numbering.names[index]]},
            }
            for number, (box, index, score) in enumerate(
                zip(percents, sample.class_ids, image.rounded_scores, strict=True)
            )
        ]
        place = quote(os.fsencode(self.image_path(sample.path).relative_to(self.folder).as_posix()))
        score = {"score": min(image.rounded_scores)} if regions else {}
        return {
            "data": {"image": f"/data/local-files/?d={place}"},
            "predictions": [{"model_version": self._credit, **score, "result": regions}],
        }


FORMATS = {each.name: each for each in (Coco, Yolo, Kitti, LabelStudio)}


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in lines)

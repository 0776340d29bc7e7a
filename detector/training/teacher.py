"""teacher=: another model, of any head, input size and format, that is known only by the boxes it finds."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Self

import numpy as np
from torch import Tensor

from detector.core.boxes import ious
from detector.core.console import say, track, warn
from detector.core.detections import Detections
from detector.core.errors import InputError
from detector.core.parallel import batched
from detector.datasets.classes import match_names
from detector.datasets.dataset import Sample
from detector.datasets.validation.extra_images import admit
from detector.datasets.validation.separation import TrainingData
from detector.models.criteria.criterion import Criterion, Maps
from detector.models.transfer import listed
from detector.runtime.options import PredictOptions
from detector.runtime.predictor import Frame, Predictor
from detector.training.imitation import imitation_losses
from detector.training.settings import TrainSettings

SURE, DOUBTFUL = 0.3, 0.08  # on an extra image, a box is an object from the first score, and ignored from the second
ZOOM = 1.4  # of a second view of each extra image, in which small objects are found better
SAME_OBJECT = 0.5  # IoU
HINT_CONFIDENCE, MOST_HINTS = 0.05, 64  # the teacher's boxes in each image of a batch


@dataclass
class Teacher:
    file: Path
    load: Callable[[Path], Predictor]
    class_names: tuple[str, ...]  # the student's
    share: float = 1.0  # of each batch's images, that it looks at

    def unopened(self) -> Self:
        """For a run's processes, which each open the model, since a runtime's session cannot be pickled or forked."""
        return replace(self)

    @cached_property
    def _model(self) -> Predictor:
        return self.load(self.file)

    @cached_property
    def _student_ids(self) -> np.ndarray:
        """For each of the teacher's classes, or -1."""
        ids = match_names(self._model.class_names, self.class_names)
        return np.array([-1 if each is None else each for each in ids])

    @property
    def _known(self) -> tuple[bool, ...]:
        """For each of the student's classes, whether the teacher has it."""
        return tuple(np.isin(range(len(self.class_names)), self._student_ids).tolist())

    def introduce(self) -> None:
        """Say what it will teach, or refuse it if that is nothing."""
        if not (shared := list(compress(self.class_names, self._known))):
            raise InputError(
                f"None of the dataset's classes ({listed(self.class_names)}) is one of those of the teacher "
                f"{self.file} ({listed(self._model.class_names)}). Pair them with rename_classes=."
            )
        lacking = [name for name in self.class_names if name not in shared]
        say(f"{self.file} teaches {listed(shared)}." + (f" It lacks {listed(lacking)}." if lacking else ""))

    def label(self, samples: Sequence[Sample], mirrors: bool) -> list[Sample]:
        """The samples with the teacher's boxes. `mirrors` says that a mirrored object is of the same class."""
        scales = 1.0, 1.0 if self._model.backend.fixed_size else ZOOM
        options = PredictOptions(
            confidence=DOUBTFUL, tta_scales=scales, tta_flips=("none", "lr" if mirrors else "none")
        )
        found = self._find([sample.path for sample in samples], options)
        labelled = None if all(self._known) else self._known
        samples = [
            replace(_with_boxes(sample, each), labelled=labelled)
            for sample, each in zip(samples, track(found, "Labelling extra images", len(samples)), strict=True)
        ]
        ignored = np.concatenate([sample.ignored for sample in samples])
        say(
            f"The teacher labelled {len(samples):,} extra images with {(~ignored).sum():,} objects, "
            f"and {ignored.sum():,} doubtful boxes that are ignored."
        )
        if ignored.all():
            warn(f"{self.file} is sure of no object in the extra images, so they teach only what background is.")
        return samples

    def losses(self, pixels: Tensor, maps: Maps, criterion: Criterion) -> dict[str, Tensor]:
        """How far the student's maps of a batch are from the teacher's boxes and scores in the same pixels."""
        count = math.ceil(self.share * len(pixels))
        frames = [Frame(each, each.shape[:2]) for each in pixels[:count].cpu().numpy()]
        found = self._find(frames, PredictOptions(confidence=HINT_CONFIDENCE, tile=False))
        seen = {name: each[:count] for name, each in maps.items()}
        terms = imitation_losses(criterion, seen, [each.best(MOST_HINTS) for each in found])
        return {name: each * count / len(pixels) for name, each in terms.items()}  # an image weighs as much as ever

    def _find(self, images: Sequence[Path | Frame], options: PredictOptions) -> Iterator[Detections]:
        """In the student's classes."""
        model, ids = self._model, self._student_ids
        plan = model.plan(replace(options, classes=tuple(np.flatnonzero(ids >= 0).tolist())))
        for batch in batched(images, model.backend.batch_size):
            for found in model.detect([model.frame(image, plan) for image in batch], plan):
                yield Detections(found.boxes, found.scores, ids[found.class_ids])


def with_extra_images(data: TrainingData, teacher: Teacher | None, settings: TrainSettings) -> TrainingData:
    if not (teacher and settings.extra_images):
        return data
    data, extra = admit(data, settings.extra_images)
    train = [*data.dataset.splits["train"], *teacher.label(extra, mirrors=settings.augment.flip_lr > 0)]
    return replace(data, dataset=replace(data.dataset, splits=data.dataset.splits | {"train": train}))


def _with_boxes(sample: Sample, found: Detections) -> Sample:
    """A doubtful box on a sure object is a second guess at it, which the student should learn not to make."""
    is_sure = found.scores >= SURE
    found = found[is_sure | (ious(found.boxes, found.boxes[is_sure]).max(axis=1, initial=0) < SAME_OBJECT)]
    return replace(sample, boxes=found.boxes, class_ids=found.class_ids, ignored=found.scores < SURE)

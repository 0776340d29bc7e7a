"""What every criterion takes: a network's maps, and a batch's labels padded to one length."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn

from detector.coding.coder import Coder
from detector.models.arrays import TorchOps

Maps = dict[str, Tensor]  # (batch, channels, rows, columns), by the coder's names
PADDING_BOX = (0, 0, 1, 1)  # it has an area, so that no arithmetic on it gives NaN


class Labels(NamedTuple):
    """Where only some classes are labelled, an ignore region has the class id `classes + s`, for row s of `unlabelled`.

    A view of an image then takes one row, however many classes its dataset lacks.
    """

    boxes: Tensor  # (batch, N, 4): corners in canvas pixels
    class_ids: Tensor  # (batch, N): an ignore region may have EVERY_CLASS
    ignored: Tensor  # (batch, N): True for an ignore region
    present: Tensor  # (batch, N): False for padding
    unlabelled: Tensor  # (sets, classes): True for each class of a set. It is empty if every image labels every class

    @classmethod
    def padded(
        cls, images: Sequence[Sequence[np.ndarray]], length: int | None = None, unlabelled: np.ndarray | None = None
    ) -> Self:
        """From each image's boxes, class ids and ignore flags. N is `length`, or else the most that an image has."""
        counts = np.array([len(boxes) for boxes, _, _ in images])
        present = np.arange(length or max(counts.max(), 1)) < counts[:, None]
        boxes = np.full((*present.shape, 4), PADDING_BOX, np.float32)
        class_ids, ignored = np.zeros(present.shape, np.int64), np.zeros_like(present)
        boxes[present], class_ids[present], ignored[present] = map(np.concatenate, zip(*images, strict=True))
        sets = np.zeros((0, 0), bool) if unlabelled is None else unlabelled
        return cls(*map(torch.from_numpy, (boxes, class_ids, ignored, present, sets)))

    @property
    def are_partial(self) -> bool:
        """It follows from a shape, so asking does not wait for the device, and is the same all through a run."""
        return len(self.unlabelled) > 0

    @property
    def is_object(self) -> Tensor:
        return self.present & ~self.ignored

    @property
    def object_classes(self) -> Tensor:
        """Class ids that are all safe to index with."""
        return self.class_ids * self.is_object


class Criterion(nn.Module):
    class_weights: Tensor

    def __init__(self, coder: Coder, class_weights: np.ndarray, settings: Mapping[str, Any]) -> None:
        """`settings` is the config's `head.loss`."""
        super().__init__()
        self.coder = coder
        self.register_buffer("class_weights", torch.as_tensor(class_weights), persistent=False)
        self._ops = TorchOps()

    @property
    def ops(self) -> TorchOps:
        """For the coder's arithmetic, on this module's device."""
        if self._ops.device != self.class_weights.device:
            self._ops = TorchOps(self.class_weights.device)
        return self._ops

    def forward(self, maps: Maps, labels: Labels) -> dict[str, Tensor]:
        """The weighted terms, by name. They must reach every map, even for a batch with no objects."""
        raise NotImplementedError

"""What a model found in one image."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True, eq=False)
class Detections:
    boxes: np.ndarray  # (N, 4) float32: x1, y1, x2, y2
    scores: np.ndarray  # (N,) float32 in 0..1
    class_ids: np.ndarray  # (N,) int64

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes.shape != (count, 4) or self.class_ids.shape != (count,):
            raise ValueError(f"{count} scores, but boxes {self.boxes.shape} and ids {self.class_ids.shape}")

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        if len(parts) <= 1:
            return parts[0] if parts else cls.empty()
        return cls(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
        )

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, selection: np.ndarray | slice) -> Self:
        return type(self)(self.boxes[selection], self.scores[selection], self.class_ids[selection])

    def with_boxes(self, boxes: np.ndarray) -> Self:
        return replace(self, boxes=boxes.astype(np.float32, copy=False))

    def best(self, limit: int | None = None) -> Self:
        """Best first. Equal scores, which int8 files give often, keep their order."""
        return self[np.argsort(-self.scores, kind="stable")[:limit]]

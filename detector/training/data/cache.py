"""Images decoded once, at the size training uses them, and kept as far as a memory budget allows."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from detector.core.card import PixelRange, Size
from detector.core.console import track
from detector.core.errors import InputError
from detector.core.images import read_reduced
from detector.core.parallel import core_count, map_ahead
from detector.core.placement import resize, scaled
from detector.datasets.dataset import Sample
from detector.runtime.predictor import REDUCE_BELOW

DETAIL = 1.5
MOST_NAMED = 5


class ImageCache:
    def __init__(
        self,
        samples: Sequence[Sample],
        sizes: Sequence[Size],
        budget: int,
        pixel_range: PixelRange | None = None,
        exact: bool = False,
    ) -> None:
        """`sizes` are as the network sees the images. `exact` gives just the pixels that prediction would."""
        self.samples, self.sizes, self._pixel_range, self._exact = samples, sizes, pixel_range, exact
        partial = dict.fromkeys(each.labelled for each in samples if each.labelled and not all(each.labelled))
        # As `Labels` takes them: the sets of unlabelled classes, and the class id of a region of each.
        self.unlabelled = ~np.array(list(partial), bool)
        self.region_ids = {labelled: len(labelled) + row for row, labelled in enumerate(partial)}
        # Augmentation resamples again, and would blur small objects unless it starts from more detail.
        detailed = [
            scaled(size, max(1, min(DETAIL, sample.height / size[0], sample.width / size[1])))
            for sample, size in zip(samples, sizes, strict=True)
        ]
        has_room = 3 * sum(map(math.prod, detailed)) <= budget
        self._stored_sizes = detailed if has_room and not exact else sizes
        ends = np.cumsum([3 * height * width for height, width in self._stored_sizes])
        self._offsets = np.append(0, ends[ends <= budget])
        # One tensor, so that spawned loader workers share it instead of each taking a copy.
        self._store = torch.empty(int(self._offsets[-1]), dtype=torch.uint8)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> np.ndarray:
        return self._kept(index) if self.holds(index) else self._decode(index)

    def holds(self, index: int) -> bool:
        return index + 1 < len(self._offsets)

    @property
    def bytes(self) -> int:
        return len(self._store)

    def fill(self) -> None:
        """Decode every image, kept or not, so that a corrupt one is named before training starts."""
        results = map_ahead(self._load, range(len(self)), core_count())
        problems = [problem for problem in track(results, "Reading images", len(self)) if problem]
        if len(problems) > MOST_NAMED:
            problems[MOST_NAMED:] = [f"...and {len(problems) - MOST_NAMED} more. `detector check` lists them all."]
        if problems:
            raise InputError("\n".join(problems))

    def _load(self, index: int) -> str | None:
        try:
            pixels = self._decode(index)
        except InputError as error:
            return str(error)
        if self.holds(index):
            self._kept(index)[:] = pixels
        return None

    def _kept(self, index: int) -> np.ndarray:
        return self._store.numpy()[self._offsets[index] : self._offsets[index + 1]].reshape(
            *self._stored_sizes[index], 3
        )

    def _decode(self, index: int) -> np.ndarray:
        size = self._stored_sizes[index]

        def scale_for(height: int, width: int) -> float:
            scale = max(size[0] / height, size[1] / width)
            return 1.0 if self._exact and scale > REDUCE_BELOW else scale

        return resize(read_reduced(self.samples[index].path, scale_for, self._pixel_range)[0], size)

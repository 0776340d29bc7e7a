"""All of a dataset's boxes as arrays, so that they go through NumPy at once."""

from collections import defaultdict
from functools import cached_property
from itertools import chain

import numpy as np

from detector.datasets.parsing.raw_labels import LabelledImage


class BoxTable:
    """Each array has a row for each box."""

    def __init__(self, images: list[LabelledImage], sizes: list[tuple[int, int]]) -> None:
        self.images = images
        self.boxes = [box for image in images for box in image.labels.boxes]
        self.owners = np.repeat(np.arange(len(images)), [len(image.labels.boxes) for image in images])
        self.limits = np.array(sizes, np.float32).reshape(-1, 2)[:, [1, 0, 1, 0]][self.owners]
        self.stated_areas = np.array([box.area for box in self.boxes], np.float32)
        self.marked = np.array([box.ignored for box in self.boxes], bool)
        # In pixels, but neither clipped nor put in order.
        self.written = np.fromiter(chain.from_iterable(box.corners for box in self.boxes), np.float64).reshape(-1, 4)
        in_fractions = np.array([image.labels.in_fractions for image in images], bool)[self.owners]
        np.multiply(self.written, self.limits, out=self.written, where=in_fractions[:, None])

    def where(self, row: int) -> str:
        return self.images[self.owners[row]].labels.where(self.boxes[row])

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """The rows of each index file, or of each folder of label files. Each may come from another tool."""
        ids: dict[object, int] = defaultdict(lambda: len(ids))
        labels = (image.labels for image in self.images)
        part_of_image = np.array([ids[each.source if each.in_index else each.source.parent] for each in labels], int)
        part_of_row = part_of_image[self.owners]
        order = np.argsort(part_of_row, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(part_of_row[order])) + 1)

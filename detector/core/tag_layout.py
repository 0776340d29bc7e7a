"""Where each box's tag goes, so that none covers another."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

GAP = 1  # pixels between tags, or two of one colour would read as one


class TagLayout:
    """The tags placed so far on one image. All are equally high."""

    def __init__(self, height: int, width: int, tag_height: int) -> None:
        self._height, self._width, self._pitch = height, width, tag_height + GAP
        self._bands: dict[int, list[tuple[int, int, int]]] = defaultdict(list)  # left, right and top, by row of tags

    def place(self, box: Sequence[int], tag_width: int) -> tuple[int, int] | None:
        """Take the first free place at a corner of the box, outside it or inside. Gives its left and top."""
        x1, y1, x2, y2 = box
        tag_height = self._pitch - GAP
        lefts = [max(min(left, self._width - tag_width), 0) for left in (x1, x2 + 1 - tag_width)]
        for top, left in itertools.product((y1 - tag_height, y1 + GAP, y2 + 1, y2 - tag_height), lefts):
            top, right = max(min(top, self._height - tag_height), 0), left + tag_width + GAP
            band = top // self._pitch
            if not any(
                left < other_right and other_left < right and abs(top - other_top) < self._pitch
                for other_left, other_right, other_top in self._bands[band]
            ):
                for near in (band - 1, band, band + 1):
                    self._bands[near].append((left, right, top))
                return left, top
        return None

"""What a model found in one image."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self, overload

import numpy as np

from detector.core.drawing import BUILTIN_FONT, draw_boxes, shrunk
from detector.core.errors import InputError, require_choice
from detector.core.images import WRITABLE_SUFFIXES, encode_image, to_rgb
from detector.core.outputs import Outputs
from detector.core.pictures import Picture

MOST_ROWS_SHOWN = 10
NOTEBOOK_SIDE = 1280  # a notebook stores each picture that it shows

Selection = slice | np.ndarray | Sequence[int] | Sequence[bool]


@dataclass(frozen=True, eq=False)
class Origin:
    """The model and the image that a result came from. Every selection from the result shares it."""

    class_names: Sequence[str] = ()
    picture: Picture | None = None
    source: str | None = None
    frame: int | None = None
    time: float | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Detections:
    """The objects in one image, best first.

    Example:
        >>> found = model.predict("street.jpg")
        >>> for each in found[found.scores > 0.5]:
        ...     print(each.name, each.score, each.box)
        >>> found.save("street-drawn.jpg")
    """

    boxes: np.ndarray  # (N, 4) float32: x1, y1, x2, y2
    scores: np.ndarray  # (N,) float32 in 0..1
    class_ids: np.ndarray  # (N,) int64
    track_ids: np.ndarray | None = None  # (N,) int64 from 1, with track=True
    origin: Origin = Origin()

    def __post_init__(self) -> None:
        count = len(self.scores)
        if self.boxes.shape != (count, 4) or self.class_ids.shape != (count,):
            raise ValueError(f"{count} scores, but boxes {self.boxes.shape} and ids {self.class_ids.shape}")

    @classmethod
    def empty(cls) -> Self:
        return cls(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))

    @classmethod
    def concatenate(cls, parts: Sequence["Detections"]) -> "Detections":
        """Parts of one image's result, as one."""
        if len(parts) <= 1:
            return parts[0] if parts else Detections.empty()
        track_ids = [part.track_ids for part in parts if part.track_ids is not None]
        return Detections(
            np.concatenate([part.boxes for part in parts]),
            np.concatenate([part.scores for part in parts]),
            np.concatenate([part.class_ids for part in parts]),
            np.concatenate(track_ids) if len(track_ids) == len(parts) else None,
            parts[0].origin,
        )

    @property
    def names(self) -> list[str]:
        """The class name of each box."""
        known = self.origin.class_names
        return [known[id_] if known else str(id_) for id_ in self.class_ids.tolist()]

    @property
    def image(self) -> np.ndarray | None:
        """The RGB image that the boxes lie in."""
        return None if self.origin.picture is None else self.origin.picture.pixels()

    @property
    def source(self) -> str | None:
        """The file or stream that the image came from."""
        return self.origin.source

    @property
    def frame(self) -> int | None:
        """The frame's number in its video or stream, from 0."""
        return self.origin.frame

    @property
    def time(self) -> float | None:
        """The frame's time, in seconds from the start."""
        return self.origin.time

    def __len__(self) -> int:
        return len(self.scores)

    def __iter__(self) -> Iterator["Detection"]:
        return (self[index] for index in range(len(self)))

    @overload
    def __getitem__(self, selection: int | np.integer) -> "Detection": ...
    @overload
    def __getitem__(self, selection: Selection) -> "Detections": ...
    def __getitem__(self, selection: int | np.integer | Selection) -> "Detections":
        kind = Detections
        if not isinstance(selection, np.ndarray | slice):
            kind, selection = Detection if isinstance(selection, int | np.integer) else kind, _as_rows(selection)
        track_ids = None if self.track_ids is None else self.track_ids[selection]
        return kind(self.boxes[selection], self.scores[selection], self.class_ids[selection], track_ids, self.origin)

    def with_boxes(self, boxes: np.ndarray) -> Self:
        boxes = boxes.astype(np.float32, copy=False)
        return type(self)(boxes, self.scores, self.class_ids, self.track_ids, self.origin)

    def with_origin(self, origin: Origin) -> Self:
        return type(self)(self.boxes, self.scores, self.class_ids, self.track_ids, origin)

    def best(self, limit: int | None = None) -> "Detections":
        """Best first. Equal scores, which int8 files give often, keep their order."""
        return self[np.argsort(-self.scores, kind="stable")[:limit]]

    def draw(self, image: np.ndarray | None = None, font: str = BUILTIN_FONT) -> np.ndarray:
        """A new RGB array with the boxes and their tags, on the result's own image unless another is given."""
        # Tracks take their tags' places in an order that holds from frame to frame.
        found = self if self.track_ids is None else self[self.track_ids.argsort()]
        return draw_boxes(self._pixels(image), found.boxes, found.class_ids, found._labels(), font)

    def save(self, path: str | os.PathLike[str], image: np.ndarray | None = None, font: str = BUILTIN_FONT) -> Path:
        """Write the drawing, in the format that the suffix names. Only a file that detector wrote is replaced."""
        path = Path(path).expanduser()
        require_choice("image suffix", path.suffix.lower(), sorted(WRITABLE_SUFFIXES))
        _outputs_for(path.absolute()).write_bytes(path.absolute(), encode_image(path, self.draw(image, font)))
        return path

    def crops(self, image: np.ndarray | None = None) -> list[np.ndarray]:
        """For each box, a copy of the RGB pixels that it touches."""
        pixels = self._pixels(image)
        starts, ends = np.floor(self.boxes[:, :2]), np.ceil(self.boxes[:, 2:])
        corners = np.hstack([starts, ends]).clip(0).astype(int).tolist()
        return [pixels[top:bottom, left:right].copy() for left, top, right, bottom in corners]

    def __repr__(self) -> str:
        counts = ", ".join(f"{count} {name}" for name, count in Counter(self.names).most_common())
        place = [self.source] if self.source else []
        place += [] if self.frame is None else [f"frame {self.frame}"]
        place += [] if self.time is None else [f"{self.time:.2f} s"]
        lines = [f"Detections: {counts or 'nothing'}" + (f" ({', '.join(place)})" if place else "")]
        lines += [f"  {each._in_words()}" for each in self[:MOST_ROWS_SHOWN]]
        if len(self) > MOST_ROWS_SHOWN:
            lines.append(f"  and {len(self) - MOST_ROWS_SHOWN} more")
        return "\n".join(lines)

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows. Without an image, it falls back on the text."""
        try:
            return encode_image(Path("shown.png"), shrunk(self.draw(), NOTEBOOK_SIDE))
        except InputError:
            return None

    def _labels(self) -> list[tuple[str, ...]]:
        labels = zip(self.names, (f"{score:.2f}" for score in self.scores.tolist()), strict=True)
        if self.track_ids is None:
            return list(labels)
        return [(f"#{id_}", *label) for id_, label in zip(self.track_ids.tolist(), labels, strict=True)]

    def _pixels(self, image: np.ndarray | None) -> np.ndarray:
        pixels = self.image if image is None else to_rgb(image)
        if pixels is None:
            raise InputError("These detections have no image of their own. Pass one, as in `found.draw(image)`.")
        return pixels


class Detection(Detections):
    """One object, as indexing and iteration give it: a result of one box, whose values also have singular names."""

    @property
    def box(self) -> np.ndarray:
        """x1, y1, x2, y2."""
        return self.boxes[0]

    @property
    def score(self) -> float:
        return float(self.scores[0])

    @property
    def class_id(self) -> int:
        return int(self.class_ids[0])

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def track_id(self) -> int | None:
        return None if self.track_ids is None else int(self.track_ids[0])

    def _in_words(self) -> str:
        return f"{' '.join(self._labels()[0])} at [{', '.join(f'{value:.0f}' for value in self.box)}]"

    def __repr__(self) -> str:
        return f"Detection: {self._in_words()}"


_outputs_in = lru_cache(maxsize=4)(Outputs)  # so that saving one name in a loop reads each line of the ledger once


def _outputs_for(path: Path) -> Outputs:
    if os.path.lexists(path) and not _outputs_in(path.parent).is_ours(path):
        _outputs_in.cache_clear()  # the folder may have been made anew
        if not _outputs_in(path.parent).is_ours(path):
            raise InputError(f"{path} is not as detector wrote it, so it is not replaced. Save under another name.")
    return _outputs_in(path.parent)


def _as_rows(selection: object) -> np.ndarray:
    rows = np.atleast_1d(np.asarray(selection))
    if isinstance(selection, bool) or (rows.size and rows.dtype.kind not in "biu"):
        raise TypeError(
            f"Detections take an index, a slice, a list of indices or a mask, not {selection!r}."
            " To keep one class: found[[name == 'person' for name in found.names]]"
        )
    return rows if rows.size else rows.astype(int)

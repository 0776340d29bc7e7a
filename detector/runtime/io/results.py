"""The files that hold a run's detections and tracks. Each is whole at every moment, and grows as results come."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from detector.core import boxes as geometry
from detector.core.detections import Detections
from detector.core.growing import GrowingFile, growing_file
from detector.core.outputs import Outputs
from detector.runtime.io.streaming import Clip, Result

DETECTIONS, COUNTS, TRACKS = "detections.json", "counts.json", "tracks"
ARRAY_END = b"\n]\n"


class JsonArray:
    """An item to a line."""

    def __init__(self, file: GrowingFile) -> None:
        self._file, self._separator = file, b"\n"

    def add(self, item: object) -> None:
        self._file.append(self._separator + json.dumps(item).encode(), ARRAY_END)
        self._separator = b",\n"

    def add_for_now(self, item: object) -> None:
        """The next item takes its place."""
        self._file.append(b"", self._separator + json.dumps(item).encode() + ARRAY_END)


@contextmanager
def json_array(outputs: Outputs, name: str) -> Iterator[JsonArray]:
    with growing_file(outputs, outputs.folder / name, b"[", ARRAY_END) as file:
        yield JsonArray(file)


def detections_entry(result: Result) -> dict[str, object]:
    found = result.found
    columns = {
        "box": _rounded(found.boxes, 2),
        "score": _rounded(found.scores, 5),
        "class_id": found.class_ids.tolist(),
        "name": found.names,
    }
    if found.track_ids is not None:
        columns["track_id"] = found.track_ids.tolist()
    place = {"frame": found.frame, "time": found.time}
    return {
        "image": result.source.name.as_posix(),
        **{key: value for key, value in place.items() if value is not None},
        "height": result.frame.size[0],
        "width": result.frame.size[1],
        "detections": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)],
    }


def tracks_path(folder: Path, clip: Clip) -> Path:
    return folder / TRACKS / f"{clip.sources[0].stem if clip.is_video else clip.name}.txt"


def mot_rows(found: Detections) -> bytes:
    """MOTChallenge's lines for one frame: frame, id, left, top, width, height, score, and three unused columns."""
    assert found.track_ids is not None and found.frame is not None
    boxes = _rounded(np.hstack([found.boxes[:, :2], geometry.sizes(found.boxes)]), 2)
    rows = zip(found.track_ids.tolist(), boxes, _rounded(found.scores, 5), strict=True)
    lines = [",".join(map(str, (found.frame + 1, id_, *box, score, -1, -1, -1))) for id_, box, score in rows]
    return "".join(f"{line}\n" for line in lines).encode()


def _rounded(values: np.ndarray, digits: int) -> list:
    return values.astype(float).round(digits).tolist()

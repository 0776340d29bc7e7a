"""Writing detections.json as the detections come."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detector.core.card import Size
from detector.core.detections import Detections
from detector.core.json_items import JsonItems
from detector.core.outputs import Outputs

DETECTIONS = "detections.json"


@dataclass(frozen=True)
class Result:
    name: Path
    frame: int | None
    size: Size
    found: Detections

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
def detections_writer(outputs: Outputs, names: Sequence[str]) -> Iterator[Write]:
    def write(result: Result) -> None:
        frame = {} if result.frame is None else {"frame": result.frame}
        found = [
            {"box": box, "score": score, "class_id": id_, "name": names[id_]}
            for box, score, id_ in result.rows(result.found.boxes)
        ]
        items.add(
            {
                "image": result.name.as_posix(),
                **frame,
                "height": result.size[0],
                "width": result.size[1],
                "detections": found,
            }
        )

    with outputs.draft(outputs.folder / DETECTIONS) as draft, draft.open("w") as file:
        items = JsonItems(file)
        file.write("[")
        yield write
        file.write("\n]\n")

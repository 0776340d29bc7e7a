"""The manual's line gives a Detections that supervision can filter and draw."""

import json
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

from detector.core.detections import Detections, Origin
from detector.core.pictures import HeldPicture

MANUAL = Path(__file__).resolve().parents[1] / "docs" / "python.md"
FIELDS = ("boxes", "scores", "class_ids", "track_ids", "names", "image")


@pytest.mark.parametrize(("count", "track_ids"), [(2, None), (2, np.array([4, 9])), (0, None)])
def test_supervision(program, tmp_path, count, track_ids):
    boxes = np.array([[5, 30, 40, 60], [50, 40, 90, 80]], np.float32)
    origin = Origin(("circle", "square"), HeldPicture(np.zeros((96, 128, 3), np.uint8)))
    found = Detections(boxes, np.array([0.9, 0.5], np.float32), np.array([0, 1]), track_ids, origin)[:count]
    (tmp_path / "found").write_bytes(pickle.dumps({name: getattr(found, name) for name in FIELDS}))
    line = re.search(r"(?ms)sv\.Detections\(.*?^\)", MANUAL.read_text())[0]
    printed = program("supervision", "supervision==0.34.4")(line, tmp_path / "found")
    assert json.loads(printed.splitlines()[-1]) == {
        "boxes": boxes[1:count].tolist(),
        "ids": None if track_ids is None else [9],
        "drawn": count > 0,
    }

"""Run by supervision's own Python: `LINE RESULT` runs the manual's line on a pickled result's fields, and uses it."""

import json
import pickle
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import supervision as sv

line, result = sys.argv[1:]
found = SimpleNamespace(**pickle.loads(Path(result).read_bytes()))
theirs = eval(line, {"sv": sv, "np": np, "found": found})
drawn = sv.LabelAnnotator().annotate(sv.BoxAnnotator().annotate(found.image.copy(), theirs), theirs)
squares = theirs[theirs["class_name"] == "square"]
ids = None if squares.tracker_id is None else squares.tracker_id.tolist()
print(json.dumps({"boxes": squares.xyxy.tolist(), "ids": ids, "drawn": bool((drawn != found.image).any())}))

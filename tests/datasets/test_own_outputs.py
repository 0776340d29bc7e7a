"""What detector writes inside a dataset never becomes part of it."""

import json

import pytest

from detector.core.outputs import Outputs
from detector.datasets.reading import NoLabelsError
from tests.datasets.writers import CORNERS, ROW, coco_json, jpeg, kitti_text, objects_in

CAT = [("cat", CORNERS)]
DATASET = {
    "images/a.jpg": None,
    "labels/a.txt": ROW,
    "images/b.jpg": None,
    "data.yaml": "train: images\nnames: [cat]",
}
PREDICTIONS = {
    "yolo/labels/b.txt": ROW.encode(),
    "yolo/classes.txt": b"dog",
    "kitti/labels/b.txt": kitti_text().encode(),
    "annotations.json": json.dumps(coco_json({"b.jpg": CAT})).encode(),
    "images/drawn.jpg": jpeg(),
}


def predict_into(folder):
    outputs = Outputs.create(folder, "predict")
    for name, content in PREDICTIONS.items():
        outputs.write_bytes(folder / name, content)


@pytest.mark.parametrize("at", ["", "data.yaml"])
@pytest.mark.parametrize("out", ["", "predicted", "images", "labels/new"])
def test_outputs_are_left_out_wherever_they_lie(read, tmp_path, out, at):
    predict_into(tmp_path / out)
    assert objects_in(read(DATASET, at)) == {"train": {"a": CAT, "b": []}}


@pytest.mark.parametrize("out", ["runs/predict", "images/runs/check-2"])
def test_default_folders_are_left_out_without_a_ledger(read, out):
    outputs = {f"{out}/{name}": content for name, content in PREDICTIONS.items()}
    assert objects_in(read(DATASET | outputs)) == {"train": {"a": CAT, "b": []}}


def test_predictions_alone_are_no_labels(read, tmp_path):
    predict_into(tmp_path / "predicted")
    with pytest.raises(NoLabelsError, match="predicted is not read as labels"):
        read({"b.jpg": None})

"""A file that Ultralytics writes, of each family and size, gives the boxes that Ultralytics finds with it."""

import json

import cv2
import numpy as np
import pytest

import detector


@pytest.mark.parametrize("family", ["yolov5", "yolov8", "yolo11", "yolo26"])
def test_every_size_gives_its_boxes(ultralytics, shared_data, tmp_path, family):
    image, names = tmp_path / "image.png", [family + size for size in "nsmlx"]
    cv2.imwrite(image, cv2.resize(cv2.imread(min((shared_data / "coco-calibration").iterdir())), (192, 160)))
    ultralytics("write", tmp_path, image, *names)
    for name in names:
        model = detector.load(tmp_path / f"{name.removeprefix('yolo')}.pt", image_size=[160, 192])
        found = model.predict(image, confidence=0.1, merge="none")
        expected = np.array(json.loads((tmp_path / f"{name.removeprefix('yolo')}.json").read_text()))
        expected = expected[(expected[:, 2:4] > expected[:, :2]).all(axis=1)]  # we drop a box that is inside out
        assert len(expected) >= 20 and np.ptp(expected[:, 4]) > 0.01
        for *box, score, class_id in expected:
            close = (abs(found.boxes - box).max(axis=1) <= 0.1) & (abs(found.scores - score) <= 0.002)
            assert (close & (found.class_ids == class_id)).any(), name
        (tmp_path / f"{name.removeprefix('yolo')}.pt").unlink()

"""Parity of a file with a confidence of its own, for a model that predicts in tiles."""

import numpy as np

import detector
from detector.api.config import configure
from detector.core.card import ModelCard
from detector.core.checking import checked
from detector.core.images import write_image
from detector.evaluation.parity import Budget, check_parity, run_reference
from tests.runtime.tiny_files import constant_onnx

CARD = ModelCard(("cat",), (64, 64), "letterbox", "yolo", target="detections", tile_scale=1.0)


def test_a_faint_piece_at_a_seam_does_not_fail_a_file_with_a_high_confidence(tmp_path):
    def reporting(count):
        """Every view has a sure piece at its right edge and, if two are reported, a faint one at its left."""
        boxes = np.array([[[20, 50, 40, 64], [20, 0, 40, 30]]]) / 64
        outputs = {"boxes": boxes, "classes": [[0, 0]], "scores": [[0.95, 0.4]], "count": [count]}
        return detector.load(constant_onnx(tmp_path / f"{count}.onnx", outputs, card=CARD))

    write_image(tmp_path / "wide.png", np.zeros((64, 110, 3), np.uint8))
    budget = checked(configure("export", {}, {})["parity"] | {"min_detections": 1}, Budget)
    sure, every = reporting(1), reporting(2)
    reference = run_reference(every, [tmp_path / "wide.png"], (), (), "detections", budget)
    assert not check_parity(reference, every, "fp32", budget, (sure, 0.9)).failures
    assert "not report exactly" in check_parity(reference, every, "fp32", budget, (every, 0.9)).failures[0]

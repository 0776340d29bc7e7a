"""Each family of backbone runs in TFLite Micro, in the arena that export reports."""

import numpy as np
import pytest

from detector.models.checkpoint import Description, write_checkpoint
from tests.exporters import writing
from tests.exporters.test_backbones import CANVASES, lively


@pytest.mark.parametrize(
    ("backbone", "head"),
    [("mobilenetv2", "yolo"), ("resnet18", "gridbox"), ("yolox_nano", "yolox"), ("yolo11n", "yolov8")],
)
def test_it_runs_in_the_reported_arena(micro, shapes, tmp_path, backbone, head):
    network, card = lively(head, backbone, classes=("circle", "square", "triangle"))
    write_checkpoint(tmp_path / "model.ckpt", card, Description(network.architecture), network)
    file = writing.export(
        model=tmp_path / "model.ckpt", format="tflite", data=shapes, calibration_images=1, parity=False
    )
    np.save(tmp_path / "canvases.npy", CANVASES[:1])
    micro(file.path, tmp_path / "canvases.npy", tmp_path / "outputs.npz")

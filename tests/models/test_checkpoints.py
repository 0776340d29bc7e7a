import json
import os
import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import torch

import detector
from detector.core.boxes import ious
from detector.core.card import FORMAT_VERSION
from detector.models.checkpoint import Description, read_checkpoint, write_checkpoint
from detector.models.transfer import transfer_weights
from tests.support import OWN_HEADS, untrained


class RunsCode:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def saved(path, network, card):
    write_checkpoint(path, card, Description(network.architecture), network)
    return path


@pytest.mark.parametrize(
    ("size", "parameters"),
    [("n", 1_872_157), ("s", 7_235_389), ("m", 21_190_557), ("l", 46_563_709), ("x", 86_749_405)],
)
def test_the_csp_networks_are_yolov5s(size, parameters):
    with torch.device("meta"):
        network, _, _ = untrained("yolo", f"csp_{size}", classes=tuple(map(str, range(80))))
    assert sum(each.numel() for each in network.parameters()) == parameters


def test_a_yolov5_file_finds_what_upstream_finds(shared_data):
    model = detector.load(shared_data / "weights/yolov5n.pt")
    for name, boxes in json.loads((shared_data / "weights/yolov5n-expected.json").read_text()).items():
        found = model.predict(shared_data / "coco-val/val2017" / name, confidence=0.45)
        for expected in boxes:
            same_class = found.class_ids == model.class_names.index(expected["name"])
            nearest = (ious(np.array([expected["box"]]), found.boxes)[0] * same_class).argmax()
            assert found.boxes[nearest].tolist() == pytest.approx(expected["box"], abs=0.1)
            assert found.scores[nearest] == pytest.approx(expected["score"], abs=0.002)


def test_opening_a_file_runs_nothing_from_it(tmp_path):
    torch.save({"model": RunsCode(tmp_path / "evidence")}, tmp_path / "model.pt")
    with pytest.raises(detector.InputError, match="mkdir"):
        detector.load(tmp_path / "model.pt")
    assert not (tmp_path / "evidence").exists()


@pytest.mark.parametrize(
    ("module", "name", "message"),
    [
        ("ultralytics.nn.tasks", "PoseModel", "pose"),
        ("ultralytics.nn.modules.head", "v10Detect", "YOLOv10"),
        ("models.yolo", "Segment", "segmentation"),
        ("models.yolo", "ClassificationModel", "classification"),
        ("models.common", "Focus", "before v6"),
    ],
)
def test_other_kinds_of_pt_are_refused_by_name(tmp_path, monkeypatch, module, name, message):
    kind = type(name, (), {"__module__": module})
    for each in (module.partition(".")[0], module):
        monkeypatch.setitem(sys.modules, each, types.SimpleNamespace(**{name: kind}))
    torch.save({"model": kind()}, tmp_path / "model.pt")
    with pytest.raises(detector.InputError, match=message):
        detector.load(tmp_path / "model.pt")


@pytest.mark.parametrize(
    ("change", "message"),
    [({"coder": "os.system"}, "No coder"), ({"version": FORMAT_VERSION + 1}, "Upgrade")],
)
def test_a_card_cannot_name_code_or_come_from_the_future(tmp_path, change, message):
    network, card, _ = untrained("gridbox")
    with pytest.raises(detector.InputError, match=message):
        detector.load(saved(tmp_path / "model.ckpt", network, replace(card, **change)))


@pytest.mark.parametrize("head", OWN_HEADS)
def test_fine_tuning_keeps_shared_rows_always_and_class_rows_by_name(tmp_path, head):
    old, old_card, _ = untrained(head, classes=("cat", "dog", "eel"))
    new, new_card, _ = untrained(head, classes=("eel", "fox"))
    transfer = transfer_weights(read_checkpoint(saved(tmp_path / "old.ckpt", old, old_card)), new, new_card)
    assert "kept: eel. New: fox." in transfer.report

    for name, (_, quantity) in new.coder.maps.items():
        before, after = old.head.outputs[name].weight, new.head.outputs[name].weight
        if (classes := new.coder.channel_classes(quantity)) is None:
            assert torch.equal(before, after)
        else:
            old_classes = old.coder.channel_classes(old.coder.maps[name][1])
            assert torch.equal(before[old_classes == 2], after[classes == 0])
            assert not torch.equal(before[old_classes == 1], after[classes == 1])

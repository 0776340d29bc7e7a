"""Version 1 of the file format. If one of these must change, raise the version and write a migration."""

import hashlib
from pathlib import Path

import pytest

from detector.core.card import parse_card
from detector.graph.tracing import trace
from tests.support import untrained

CARD = (
    '{"class_names":["a"],"image_size":[96,128],"resize":"stretch","coder":"gridbox","constants":{"stride":16},'
    '"merging":{"method":"nms","iou":0.5,"eps":0.3,"min_coverage":0.25,"max_detections":300},"thresholds":{"a":0.4},'
    '"tile_scale":0.5,"renamed_classes":{"b":"a"},"held_out":{"fingerprint":"00","seed":1},"target":"raw","version":1}'
)


def test_a_version_1_card_is_read_whole():
    assert parse_card(CARD, Path("model.onnx")).to_json() == CARD


@pytest.mark.parametrize(
    ("head", "backbone", "activation", "digest"),
    [
        ("yolo", "csp_n", "silu", "0499397835c4"),
        ("gridbox", "resnet18", "relu", "ca62fa39b942"),
        ("yolo", "mobilenetv2", "relu", "e6d0db0c0e6e"),
    ],
)
def test_tensors_and_ranges_keep_their_names(head, backbone, activation, digest):
    network, card, _ = untrained(head, backbone, spec={"activation": activation})
    names = [f"{name} {list(tensor.shape)}" for name, tensor in network.state_dict().items()]
    names += trace(network, card.image_size).steps
    assert hashlib.sha256("\n".join(sorted(names)).encode()).hexdigest()[:12] == digest

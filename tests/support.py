from pathlib import Path

import numpy as np
import pytest
import torch

from detector.api.train_config import train_config
from detector.core.boxes import ious
from detector.core.card import ModelCard
from detector.core.detections import Detections
from detector.core.files import CONFIGS
from detector.datasets.dataset import Sample
from detector.datasets.reading import read_dataset

TOY_PACKAGE = Path(__file__).parent / "toy"
OWN_HEADS = sorted(file.stem for file in (CONFIGS / "head").glob("*.yaml"))
ALL_HEADS = [*OWN_HEADS, "toy"]
BACKBONES = sorted(file.stem for file in (CONFIGS / "backbone").glob("*.yaml") if file.stem != "timm")
TINY_RUN = {"backbone": "csp_n", "image_size": 64, "batch_size": 2}

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def untrained(head, backbone="csp_n", size=(64, 96), classes=("a", "b", "c"), spec=(), **choices):
    """A network with random weights, its card and its config."""
    from detector.models.architecture import Architecture
    from detector.models.network import Network

    config, _ = train_config((choices or {"head": head, "backbone": backbone}) | {"pretrained": False})
    config["backbone"] |= dict(spec)
    settings = config["head"]
    card = ModelCard(classes, size, settings["resize"], head, settings["coder"])
    return Network(Architecture.of(config), card).eval(), card, config


def padded(*images):
    """Labels from each image's boxes, class ids and, optionally, whether all are ignore regions."""
    from detector.models.criteria.criterion import Labels

    return Labels.padded(
        [
            (np.array(boxes, np.float32).reshape(-1, 4), np.array(ids, np.int64), np.full(len(ids), bool(ignored)))
            for boxes, ids, *ignored in images
        ]
    )


def detections(boxes, scores, class_ids=None):
    class_ids = [0] * len(scores) if class_ids is None else class_ids
    return Detections(
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(scores, np.float32),
        np.array(class_ids, np.int64),
    )


def random_boxes(random, count, extent=200, sides=(4, 120)):
    corners = random.uniform(0, extent, (count, 2))
    return np.concatenate([corners, corners + random.uniform(*sides, (count, 2))], axis=1).astype(np.float32)


def sample(boxes, class_ids, ignored=None, size=(400, 400)):
    ignored = np.zeros(len(class_ids), bool) if ignored is None else np.array(ignored, bool)
    return Sample(
        Path("image.jpg"),
        *size,
        np.array(boxes, np.float32).reshape(-1, 4),
        np.array(class_ids, np.int64),
        ignored,
    )


def val_samples(folder):
    return read_dataset(folder).splits["val"]


def recall(samples, found, iou=0.5):
    """The share of objects that a box of their class overlaps."""
    hits = [
        ((ious(each.boxes, boxes.boxes) >= iou) & (each.class_ids[:, None] == boxes.class_ids)).any(axis=1)
        for each, boxes in zip(samples, found, strict=True)
    ]
    return np.concatenate(hits).mean()


def assert_same_detections(found, expected, pixels=0.01, score=1e-4):
    """In any order, since equal scores may be listed either way."""
    assert len(found) == len(expected)
    for box, best, class_id in zip(expected.boxes, expected.scores, expected.class_ids, strict=True):
        close = (abs(found.boxes - box).max(axis=1) <= pixels) & (abs(found.scores - best) <= score)
        assert (close & (found.class_ids == class_id)).any()

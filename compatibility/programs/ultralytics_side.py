"""Run by Ultralytics' own Python: `write FOLDER IMAGE NAME...` saves each model, and what it finds in the image."""

import json
import os
import sys
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false")

import cv2
import torch
from ultralytics import YOLO


def write(folder, image, *names):
    for name in names:
        torch.manual_seed(0)
        # Under a published name, it would try to download the file.
        model, path = YOLO(f"{name}.yaml"), Path(folder) / f"{name.removeprefix('yolo')}.pt"
        _enliven(model.model, cv2.imread(image))
        model.save(path)
        (result,) = YOLO(path).predict(image, imgsz=cv2.imread(image).shape[:2], conf=0.001, iou=1, max_det=50)
        path.with_suffix(".json").write_text(json.dumps(result.boxes.data.tolist()))


@torch.no_grad()
def _enliven(network, pixels):
    """Random weights with real statistics, so that the boxes depend on the image and on every layer."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0
            layer.weight.uniform_(0.2, 0.6)
            layer.bias.normal_(0.5, 0.2)  # nearer to linear, or the largest networks would amplify rounding
        elif isinstance(layer, torch.nn.Conv2d) and layer.bias is not None:
            layer.weight.normal_(0, 1 / layer.in_channels**0.5)
            layer.bias.fill_(-2 if layer.out_channels == len(network.names) else 2)
    # The file is saved in fp16, so the statistics are measured with its weights.
    image = torch.from_numpy(pixels).flip(2).permute(2, 0, 1) / 255
    network.half().float().train()(torch.stack([image, image.flip(2)]))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])

"""Run by Ultralytics' own Python, with a function's name and its arguments."""

import json
import os
import sys
from pathlib import Path

os.environ.update(YOLO_OFFLINE="1", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=sys.prefix)

import cv2
import numpy as np
import torch
from ultralytics import YOLO, settings


def predict(file, canvases, result, confidence, iou):
    """Saves each canvas's boxes, with their classes' names. The task, size and names come from the file."""
    model, found = YOLO(Path(file).resolve(strict=True)), []
    for canvas in np.load(canvases):
        (each,) = model.predict(canvas[..., ::-1].copy(), conf=float(confidence), iou=float(iou), verbose=False)
        found.append([[*numbers, each.names[int(class_id)]] for *numbers, class_id in each.boxes.data.tolist()])
    Path(result).write_text(json.dumps(found))


def write(folder, image, *names):
    """Saves each model, and what it finds in the image."""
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
    settings.update({"sync": False})  # its analytics
    globals()[sys.argv[1]](*sys.argv[2:])

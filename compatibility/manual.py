"""A client written from the manual alone: docs/devices/input.md, docs/heads.md and docs/export.md.

It must share no code with detector, and it uses no imaging library. A box is a row of x1, y1, x2, y2, score and class.
"""

import numpy as np

CONFIDENCE = 0.001


def canvas_of(pixels, card):
    height, width, top, left = _layout(pixels, card)
    while pixels.shape[0] >= 2 * height and pixels.shape[1] >= 2 * width:
        pixels = bilinear(pixels, pixels.shape[0] // 2, pixels.shape[1] // 2)
    canvas = np.full((*card["image_size"], 3), 114, np.uint8)
    canvas[top : top + height, left : left + width] = bilinear(pixels, height, width)
    return canvas


def in_image(boxes, pixels, card):
    height, width, top, left = _layout(pixels, card)
    boxes, image = np.array(boxes, float).reshape(-1, 6), [pixels.shape[1], pixels.shape[0]] * 2
    boxes[:, :4] = ((boxes[:, :4] - [left, top] * 2) * image / ([width, height] * 2)).clip(0, image)
    return boxes[_has_area(boxes)]


def bilinear(pixels, height, width):
    values = pixels.astype(float)
    for size in (height, width):
        old = len(values)
        positions = ((np.arange(size) + 0.5) * old / size - 0.5).clip(0, old - 1)
        before, share = positions.astype(int), (positions % 1)[:, None, None]
        values = (values[before] * (1 - share) + values[np.minimum(before + 1, old - 1)] * share).swapaxes(0, 1)
    return np.floor(values + 0.5).astype(np.uint8)


def read_yolov8_layout(outputs, card):
    (rows,) = outputs[0].transpose(0, 2, 1)
    return _merged([_candidates(_corners(rows[:, :2], rows[:, 2:4]), rows[:, 4:])], card)


def read_maps(outputs, card):
    """The channels-last maps of target=raw, in the file's order."""
    maps = (each[0] for each in outputs)
    read = {"yolo": _yolo, "gridbox": _gridbox, "yolox": _yolox, "yolov8": _yolov8}[card["coder"]]
    return _merged(read(maps, card), card)


def _yolo(maps, card):
    for stride, anchors in zip((8, 16, 32), card["constants"]["anchors"], strict=True):
        objectness, box, classes = (_sigmoid(_by_slot(next(maps), 3)) for _ in range(3))
        centre = stride * (_cells(box) + 2 * box[..., :2] - 0.5)
        yield _candidates(_corners(centre, 4 * box[..., 2:] ** 2 * np.reshape(anchors, (3, 2))), objectness * classes)


def _gridbox(maps, card):
    classes = len(card["class_names"])
    coverage, distances = (_by_slot(each, classes) for each in maps)
    boxes = np.tile(16 * _cells(coverage) + 0.5, 2) + 35 * distances * [-1, -1, 1, 1]
    yield _candidates(boxes, _sigmoid(coverage) * np.eye(classes))


def _yolox(maps, card):
    for stride in (8, 16, 32):
        objectness, box, classes = (_by_slot(next(maps), 1) for _ in range(3))
        boxes = _corners(_cells(box) + box[..., :2], np.exp(box[..., 2:]))
        yield _candidates(stride * boxes, _sigmoid(objectness) * _sigmoid(classes))


def _yolov8(maps, card):
    for stride in (8, 16, 32):
        classes, powers = next(maps), np.exp(_by_slot(next(maps), 4))
        distances = powers @ np.arange(powers.shape[-1]) / powers.sum(-1)
        boxes = np.tile(_cells(powers)[:, :, 0] + 0.5, 2) + distances * [-1, -1, 1, 1]
        yield _candidates(stride * boxes, _sigmoid(classes))


def _layout(pixels, card):
    (canvas_height, canvas_width), (height, width) = card["image_size"], pixels.shape[:2]
    if card["resize"] == "stretch":
        return canvas_height, canvas_width, 0, 0
    ratio = min(canvas_height / height, canvas_width / width)
    height, width = max(1, round(height * ratio)), max(1, round(width * ratio))
    return height, width, (canvas_height - height) // 2, (canvas_width - width) // 2


def _by_slot(values, slots):
    return values.reshape(*values.shape[:2], slots, -1)


def _cells(values):
    """The column and row of each cell, for all of its slots."""
    return np.stack(np.indices(values.shape[:2])[::-1], -1)[:, :, None]


def _sigmoid(values):
    return 1 / (1 + np.exp(-values))


def _corners(centre, size):
    return np.concatenate([centre - size / 2, centre + size / 2], -1)


def _has_area(boxes):
    return (boxes[:, 2:4] > boxes[:, :2]).all(1)


def _candidates(boxes, scores):
    boxes, scores = boxes.reshape(-1, 4), scores.reshape(-1, scores.shape[-1])
    rows, classes = np.nonzero(scores >= CONFIDENCE)
    return np.column_stack([boxes[rows], scores[rows, classes], classes])


def _merged(levels, card):
    boxes, kept = np.concatenate(list(levels)), []
    boxes = boxes[_has_area(boxes)]
    boxes = boxes[np.argsort(-boxes[:, 4], kind="stable")]
    while len(boxes) and len(kept) < card["merging"]["max_detections"]:
        best, boxes = boxes[0], boxes[1:]
        kept.append(best)
        shared = (np.minimum(best[2:4], boxes[:, 2:4]) - np.maximum(best[:2], boxes[:, :2])).clip(0).prod(1)
        union = (best[2:4] - best[:2]).prod() + (boxes[:, 2:4] - boxes[:, :2]).prod(1) - shared
        boxes = boxes[(boxes[:, 5] != best[5]) | (shared / union <= card["merging"]["iou"])]
    return kept

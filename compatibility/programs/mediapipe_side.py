"""Run by MediaPipe's own Python: `FILE CANVASES RESULT` saves each canvas's boxes, with their classes' names."""

import json
import sys
from pathlib import Path

import mediapipe
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision

# It cuts boxes to whole pixels of the image that it is given, so each pixel is given as a block of this side.
ENLARGEMENT = 8


def rows(detections):
    for detection in detections:
        box = detection.bounding_box
        corners = box.origin_x, box.origin_y, box.origin_x + box.width, box.origin_y + box.height
        for category in detection.categories:  # it joins equal boxes into one
            yield [*(each / ENLARGEMENT for each in corners), category.score, category.category_name]


file, canvases, result = sys.argv[1:]
with vision.ObjectDetector.create_from_options(vision.ObjectDetectorOptions(BaseOptions(file))) as detector:
    enlarged = (canvas.repeat(ENLARGEMENT, 0).repeat(ENLARGEMENT, 1) for canvas in np.load(canvases))
    found = [detector.detect(mediapipe.Image(mediapipe.ImageFormat.SRGB, each)).detections for each in enlarged]
Path(result).write_text(json.dumps([list(rows(detections)) for detections in found]))

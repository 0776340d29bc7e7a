"""Run by OpenCV's own Python: `FILE CANVASES RESULT` saves the outputs for each canvas."""

import sys

import cv2
import numpy as np

file, canvases, result = sys.argv[1:]
network, outputs = cv2.dnn.readNetFromONNX(file), []
for canvas in np.load(canvases):
    network.setInput(cv2.dnn.blobFromImage(canvas, 1 / 255))
    outputs.append(network.forward("output0"))
np.savez(result, outputs)

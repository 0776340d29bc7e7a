"""Run by OpenVINO's own Python: `FILE CANVASES RESULT` saves the outputs for each canvas."""

import sys

import numpy as np
import openvino

file, canvases, result = sys.argv[1:]
model = openvino.compile_model(file, "CPU")
images = np.load(canvases).transpose(0, 3, 1, 2) / np.float32(255)
np.savez(result, [model(image[None])["output0"] for image in images])

"""Run by TFLite Micro's own Python: `FILE CANVASES RESULT OUTPUTS ARENA` saves the outputs for each canvas."""

import sys

import numpy as np
from tflite_micro.python.tflite_micro.runtime import Interpreter


def real_values(interpreter, index):
    quantization = interpreter.get_output_details(index)["quantization_parameters"]
    return (interpreter.get_output(index) - quantization["zero_points"].astype(float)) * quantization["scales"]


file, canvases, result, output_count, arena = sys.argv[1:]
interpreter, outputs = Interpreter.from_file(file, arena_size=int(arena)), []
for canvas in np.load(canvases):
    interpreter.set_input((canvas[None].astype(int) - 128).astype(np.int8), 0)
    interpreter.invoke()
    outputs.append([real_values(interpreter, index) for index in range(int(output_count))])
np.savez(result, *zip(*outputs, strict=True))
interpreter.print_allocations()

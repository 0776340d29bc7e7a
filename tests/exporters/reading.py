"""Running files with the bare runtimes, as other programs do."""

from ai_edge_litert.interpreter import Interpreter

from detector.core.images import read_image
from detector.core.placement import Placement


def invoke(path, tensor):
    interpreter = Interpreter(str(path))
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], tensor)
    interpreter.invoke()
    return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]


def canvas_of(path, model):
    pixels = read_image(path)
    return Placement.fit(pixels.shape[:2], model.image_size, model.card.resize).paint(pixels)

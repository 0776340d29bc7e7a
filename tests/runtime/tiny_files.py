"""ONNX files of a node or two, and short videos."""

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from detector.core.card import METADATA_KEY


def save_onnx(path, nodes, inputs, outputs, constants, metadata=None):
    outputs = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
    constants = [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "foreign", inputs, outputs, constants),
        opset_imports=[helper.make_opsetid("", 13)],
        ir_version=8,
    )
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path


def constant_onnx(path, outputs, metadata=None, card=None):
    """A file of 64 px that gives these outputs, by name, for every image."""
    inputs = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 64, 64])]
    nodes = [helper.make_node("Identity", [f"{name}/value"], [name]) for name in outputs]
    constants = {f"{name}/value": np.asarray(value, "f4") for name, value in outputs.items()}
    return save_onnx(path, nodes, inputs, outputs, constants, {METADATA_KEY: card.to_json()} if card else metadata)


def brightness_onnx(path, rows, card):
    """YOLOv5's rows, each with its objectness scaled by the brightness at the middle of a 64 px image."""
    rows = np.asarray([rows], "f4")
    objectness = rows * (np.arange(rows.shape[2]) == 4)
    nodes = [
        helper.make_node("Slice", ["images", "from", "to", "axes"], ["middle"]),
        helper.make_node("ReduceMean", ["middle"], ["brightness"], keepdims=0),
        helper.make_node("Mul", ["objectness", "brightness"], ["scaled"]),
        helper.make_node("Add", ["scaled", "rest"], ["output0"]),
    ]
    constants = {"from": [28, 28], "to": [36, 36], "axes": [2, 3], "objectness": objectness, "rest": rows - objectness}
    inputs = [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, [1, 3, 64, 64])]
    return save_onnx(path, nodes, inputs, ["output0"], constants, {METADATA_KEY: card.to_json()})


def write_video(path, frames=25, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*codec), 25, (64, 48))
    for index in range(frames):
        writer.write(np.random.default_rng(index).integers(0, 256, (48, 64, 3), np.uint8))
    writer.release()
    return path

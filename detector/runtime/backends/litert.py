"""TFLite files, run by LiteRT."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from detector.coding.decoding import Output
from detector.core.card import METADATA_KEY, Size
from detector.core.errors import InputError, first_line
from detector.runtime.backends.base import Backend, InputFormat

STDERR = 2
_silencing = threading.Lock()


class LiteRtBackend(Backend):
    def __init__(self, path: Path, threads: int) -> None:
        content = path.read_bytes()
        try:
            self._interpreter = start_interpreter(content, threads)
        except (ValueError, RuntimeError) as error:
            raise InputError(f"{path} is not a TFLite model that can be run: {first_line(error)}") from None

        inputs = self._interpreter.get_input_details()
        shape = inputs[0]["shape"].tolist() if len(inputs) == 1 else []
        if len(shape) != 4 or shape[0] != 1 or 3 not in (shape[1], shape[3]):
            raise InputError(f"{path} is not an image detector: it must have one input, a single RGB image.")
        self._input = inputs[0]
        dtype = np.dtype(self._input["dtype"])
        scale, zero_point = self._input["quantization"]
        if not scale:
            scale, zero_point = 1 / 255, -128 if dtype.kind == "i" else 0
        self.input_format = InputFormat(dtype, shape[3] == 3, scale, zero_point)
        self._outputs = [
            (details["name"], details["index"], details["quantization"][0] or 1.0, details["quantization"][1])
            for details in self._interpreter.get_output_details()
        ]
        self._lock = threading.Lock()  # an interpreter has one set of buffers

        self.fixed_size: Size | None = tuple(shape[1:3] if self.input_format.channels_last else shape[2:])
        self.batch_size = 1
        self.channels_last = True
        self.metadata = _read_metadata(content)

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        pixels = self.input_format.encode(canvases)
        with self._lock:
            self._interpreter.set_tensor(self._input["index"], pixels)
            self._interpreter.invoke()
            return {
                name: Output(self._interpreter.get_tensor(index), scale, zero_point)
                for name, index, scale, zero_point in self._outputs
            }


def start_interpreter(content: bytes, threads: int) -> Interpreter:
    with _silenced():
        interpreter = Interpreter(model_content=content, num_threads=threads)
        interpreter.allocate_tensors()
    return interpreter


def _read_metadata(content: bytes) -> dict[str, str]:
    model = schema.Model.GetRootAs(content)
    for entry in map(model.Metadata, range(model.MetadataLength())):
        if entry.Name() == METADATA_KEY.encode():
            return {METADATA_KEY: model.Buffers(entry.Buffer()).DataAsNumpy().tobytes().decode(errors="replace")}
    return {}


@contextmanager
def _silenced() -> Iterator[None]:
    """LiteRT announces its delegate straight to the descriptor, and has no switch for that."""
    with _silencing, Path(os.devnull).open("wb") as nowhere:
        original = os.dup(STDERR)
        os.dup2(nowhere.fileno(), STDERR)
        try:
            yield
        finally:
            os.dup2(original, STDERR)
            os.close(original)

"""ONNX files, run by ONNX Runtime."""

import copy
from pathlib import Path
from typing import Self

import numpy as np

from detector.coding.decoding import Output
from detector.core.card import Size
from detector.core.errors import InputError, first_line
from detector.runtime.backends.base import InputFormat
from detector.runtime.backends.onnx_library import onnxruntime

INPUT_TYPES = {"tensor(float)": "f4", "tensor(float16)": "f2", "tensor(uint8)": "u1", "tensor(int8)": "i1"}
PRODUCER = "detector"
# Full int8 weights overflow on x86 processors that lack VNNI. Before 1.30, the option that mends that can abort the
# process, so there such a file computes in float. Our own files need neither.
_VERSION = tuple(map(int, onnxruntime.__version__.split(".")[:2]))
AGAINST_OVERFLOW = "session.x64quantprecision" if _VERSION >= (1, 30) else "session.disable_quant_qdq"
FATAL_ONLY = 4
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"


class OnnxBackend:
    def __init__(self, path: Path, threads: int) -> None:
        self._threads = threads
        self._folder = path.parent.absolute()  # it holds the weights that a model keeps in other files
        try:
            self._model = path.read_bytes()
            self._may_overflow = False
            self._session = self._open(threads)
            if self._session.get_modelmeta().producer_name != PRODUCER and b"DequantizeLinear" in self._model:
                self._may_overflow = True
                self._session = self._open(threads)
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise InputError(f"{path} is not an ONNX model that can be run: {first_line(error)}") from None

        inputs = self._session.get_inputs()
        shape = inputs[0].shape if len(inputs) == 1 else []
        if len(shape) != 4 or 3 not in (shape[1], shape[3]) or inputs[0].type not in INPUT_TYPES:
            raise InputError(f"{path} is not an image detector: it must have one input, a batch of RGB images.")
        dtype = np.dtype(INPUT_TYPES[inputs[0].type])
        self._input_name = inputs[0].name
        self._output_names = [output.name for output in self._session.get_outputs()]
        self.input_format = InputFormat(dtype, shape[1] != 3, zero_point=-128 if dtype.kind == "i" else 0)
        self._fixed_batch = shape[0] if isinstance(shape[0], int) else None
        height, width = shape[1:3] if self.input_format.channels_last else shape[2:]

        self.fixed_size: Size | None = (height, width) if isinstance(height, int) else None
        self.batch_size = self._fixed_batch or 4
        self.channels_last = False
        self.metadata: dict[str, str] = self._session.get_modelmeta().custom_metadata_map

    def run(self, canvases: np.ndarray) -> dict[str, Output]:
        if self._fixed_batch and len(canvases) < self._fixed_batch:
            canvases = np.resize(canvases, (self._fixed_batch, *canvases.shape[1:]))
        outputs = self._session.run(None, {self._input_name: self.input_format.encode(canvases)})
        return dict(zip(self._output_names, map(Output, outputs), strict=True))

    def for_two_callers(self) -> Self:
        """Two images, each on half of the cores, are done sooner than one after the other on all."""
        twin = copy.copy(self)
        if self._threads > 1 and self._session.get_providers() == [CPU]:
            twin._session = self._open(self._threads // 2)
        return twin

    def _open(self, threads: int) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = FATAL_ONLY
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(self._folder))
        if self._may_overflow:
            options.add_session_config_entry(AGAINST_OVERFLOW, "1")
        # Threads that spin on after a run take the cores from image decoding.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        providers = [name for name in (CUDA, CPU) if name in onnxruntime.get_available_providers()]
        return onnxruntime.InferenceSession(self._model, options, providers=providers)

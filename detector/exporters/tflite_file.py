"""Writing TFLite: the traced graph goes to TensorFlow's converter, which runs in a process of its own.

That keeps its chatter and its memory out of the caller's, and lets it start up during calibration.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from contextlib import suppress
from typing import Self

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from detector.core.card import METADATA_KEY
from detector.core.errors import DetectorError
from detector.core.files import PACKAGE
from detector.exporters.targets import Blueprint
from detector.exporters.tflite_metadata import METADATA_NAME, detector_metadata, with_labels
from detector.graph.steps import Graph

# The package may be on the caller's path without being installed.
START = "import sys; sys.path.append(sys.argv[1]); import detector.exporters.tensorflow.conversion as c; c.serve()"


class Converter:
    def __enter__(self) -> Self:
        self._log = tempfile.TemporaryFile()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", START, PACKAGE.parent],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": "-1"},
        )
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError), self._process, self._log:
            self._process.kill()

    def convert(self, graph: Graph, blueprint: Blueprint, ranges: dict[str, tuple[float, float]] | None) -> bytes:
        """The graph is one from `for_export`."""
        requests, answers = self._process.stdin, self._process.stdout
        assert requests and answers
        try:
            pickle.dump((graph, blueprint, ranges), requests)
            requests.flush()
            content, output_names = pickle.load(answers)
        except (BrokenPipeError, EOFError):
            self._log.seek(0)
            log = self._log.read()[-1500:].decode(errors="replace")
            raise DetectorError(f"TensorFlow's converter failed:\n{log}") from None
        return labelled(content, output_names, blueprint)


def labelled(content: bytes, output_names: list[str], blueprint: Blueprint) -> bytes:
    """Name the input and outputs, and add a signature, the model card, and what MediaPipe reads."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    inputs = _named(graph, graph.inputs, [blueprint.target.input_name])
    model.signatureDefs = [schema.SignatureDefT(inputs, _named(graph, graph.outputs, output_names), "serving_default")]

    _add_metadata(model, METADATA_KEY, blueprint.card.to_json().encode())
    if blueprint.for_coral:
        _put_network_first(graph)
    if for_mediapipe := blueprint.target_name == "detections":
        _add_metadata(model, METADATA_NAME, detector_metadata(blueprint.card))

    builder = _AlignedBuilder(len(content))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    content = bytes(builder.Output())
    return with_labels(content, blueprint.card) if for_mediapipe else content


def _put_network_first(graph: schema.SubGraphT) -> None:
    """Coral's compiler stops at the first float operator, and the converter puts one after each map."""
    late = {index for index, tensor in enumerate(graph.tensors) if tensor.type == schema.TensorType.FLOAT32}
    for operator in graph.operators:
        if late.intersection(operator.inputs):
            late.update(operator.outputs)
    graph.operators.sort(key=lambda operator: bool(late.intersection(operator.outputs)))


def _add_metadata(model: schema.ModelT, name: str, content: bytes) -> None:
    model.metadata = [*(model.metadata or []), schema.MetadataT(name, len(model.buffers))]
    model.buffers.append(schema.BufferT(np.frombuffer(content, np.uint8)))


def _named(graph: schema.SubGraphT, indices: list[int], names: list[str]) -> list[schema.TensorMapT]:
    for index, name in zip(indices, names, strict=True):
        graph.tensors[index].name = name
    return [schema.TensorMapT(name, index) for index, name in zip(indices, names, strict=True)]


class _AlignedBuilder(flatbuffers.Builder):
    """The schema asks for buffers on 16 bytes, which microcontrollers need and Python's builder ignores."""

    def CreateNumpyVector(self, values: np.ndarray) -> int:
        if values.dtype == np.uint8:
            self.Prep(16, values.size)
        return super().CreateNumpyVector(values)

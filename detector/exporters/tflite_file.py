"""Writing TFLite: the traced graph goes to TensorFlow's converter, which runs in a process of its own.

That keeps its chatter and its memory out of the caller's, and lets it start up during calibration.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from detector.core.card import METADATA_KEY
from detector.core.errors import DetectorError, InputError
from detector.core.files import PACKAGE
from detector.exporters.targets import Blueprint
from detector.models.graph import Graph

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
        with self._process, self._log:
            self._process.kill()

    def write(
        self, path: Path, graph: Graph, blueprint: Blueprint, ranges: dict[str, tuple[float, float]] | None
    ) -> None:
        answer, _ = self._process.communicate(pickle.dumps((as_request(graph), blueprint, ranges)))
        if not answer:
            self._log.seek(0)
            raise DetectorError(f"TensorFlow's converter failed:\n{self._log.read()[-1500:].decode(errors='replace')}")
        result = pickle.loads(answer)
        if isinstance(result, InputError):
            raise result
        content, output_names = result
        path.write_bytes(labelled(content, output_names, blueprint))


def as_request(graph: Graph) -> Graph:
    """With BatchNorm folded, and NumPy arrays for tensors."""
    from detector.models.tracing import fold  # torch loads only once the converter is starting up beside it

    steps = [
        replace(step, arguments={key: _plain(value) for key, value in step.arguments.items()})
        for step in fold(graph).steps
    ]
    return Graph(steps, graph.outputs)


def _plain(value: Any) -> Any:
    return value.detach().numpy() if hasattr(value, "detach") else value


def labelled(content: bytes, output_names: list[str], blueprint: Blueprint) -> bytes:
    """Name the input and outputs, and add a signature and the model card."""
    model = schema.ModelT.InitFromPackedBuf(content)
    graph = model.subgraphs[0]
    inputs = _named(graph, graph.inputs, [blueprint.target.input_name])
    model.signatureDefs = [schema.SignatureDefT(inputs, _named(graph, graph.outputs, output_names), "serving_default")]

    card, entry = schema.BufferT(), schema.MetadataT()
    card.data = np.frombuffer(blueprint.card.to_json().encode(), np.uint8)
    entry.name, entry.buffer = METADATA_KEY, len(model.buffers)
    model.buffers.append(card)
    model.metadata = [*(model.metadata or []), entry]

    builder = _AlignedBuilder(len(content))
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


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

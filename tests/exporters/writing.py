"""Writing files as export does, but with TensorFlow in this process, which saves starting it each time."""

from contextlib import nullcontext
from types import SimpleNamespace
from unittest import mock

import detector
from detector.exporters.tflite_file import labelled
from detector.graph.folding import for_export
from detector.graph.tracing import trace


def convert(graph, blueprint, ranges):
    from detector.exporters.tensorflow import conversion

    return labelled(*conversion.convert(graph, blueprint, ranges), blueprint)


def write_tflite(path, network, blueprint, ranges=None):
    path.write_bytes(convert(for_export(trace(network, blueprint.card.image_size)), blueprint, ranges))
    return path


def export(**keys):
    with mock.patch("detector.api.export.Converter", lambda: nullcontext(SimpleNamespace(convert=convert))):
        return detector.export(**keys)

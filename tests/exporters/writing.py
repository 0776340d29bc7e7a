"""Writing files as export does, but with TensorFlow in this process, which saves starting it each time."""

from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import detector
from detector.exporters.tflite_file import labelled
from detector.graph.folding import for_export
from detector.graph.tracing import trace
from detector.models.checkpoint import Description, write_checkpoint
from detector.quantization.equalization import equalized
from tests.support import untrained


def convert(graph, blueprint, ranges):
    from detector.exporters.tensorflow import conversion

    return labelled(*conversion.convert(graph, blueprint, ranges), blueprint)


def write_tflite(path, network, blueprint, ranges=None):
    graph = for_export(equalized(trace(network, blueprint.card.image_size), ranges or {}))
    path.write_bytes(convert(graph, blueprint, ranges))
    return path


def untrained_checkpoint(folder, head, thresholds=None, **options):
    network, card, _ = untrained(head, **options)
    path = folder / "model.ckpt"
    write_checkpoint(path, replace(card, thresholds=thresholds or {}), Description(network.architecture), network)
    return path


def export(**keys):
    with mock.patch("detector.api.export.Converter", lambda: nullcontext(SimpleNamespace(convert=convert))):
        return detector.export(**keys)

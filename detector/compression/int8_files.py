"""The real int8 files by which a compression is judged: writing them, timing them and scoring them."""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from detector.compression.costs import Cost
from detector.core.card import Size
from detector.datasets.dataset import Sample
from detector.evaluation.metrics import EVALUATION_CONFIDENCE, measure
from detector.exporters.targets import Blueprint
from detector.exporters.tflite_file import Converter
from detector.graph.folding import for_export
from detector.graph.tracing import trace
from detector.models.checkpoint import Checkpoint
from detector.quantization.calibration import IMAGES, calibrate
from detector.quantization.equalization import equalized
from detector.runtime.backends.litert import start_interpreter
from detector.runtime.options import PredictOptions
from detector.runtime.predictor import Predictor

ROUNDS, RUNS_IN_A_ROUND = 12, 5


@dataclass(frozen=True)
class Int8Files:
    """They are those of `detector export format=tflite`."""

    converter: Converter
    blueprint: Blueprint
    calibration: Sequence[Path]
    validation: Sequence[Sample]

    def calibrated(self, checkpoint: Checkpoint, images: int = IMAGES) -> Checkpoint:
        if checkpoint.description.ranges:
            return checkpoint
        network = checkpoint.network()
        ranges = calibrate(network, checkpoint.card, self.calibration, images).ranges
        return replace(
            checkpoint, description=replace(checkpoint.description, ranges=ranges), weights=network.state_dict()
        )

    def convert(self, checkpoint: Checkpoint, size: Size | None = None) -> bytes:
        checkpoint = self.calibrated(checkpoint)
        card = replace(
            checkpoint.card, image_size=size or checkpoint.card.image_size, target=self.blueprint.card.target
        )
        ranges = checkpoint.description.ranges or {}
        graph = for_export(equalized(trace(checkpoint.network(), card.image_size), ranges))
        return self.converter.convert(graph, replace(self.blueprint, card=card), ranges)

    def trial(self, checkpoint: Checkpoint) -> bytes:
        """A file that will only be timed and weighed."""
        return self.convert(self.calibrated(checkpoint, images=1))

    def map_of(self, model: Predictor) -> float:
        plan = model.plan(PredictOptions(confidence=EVALUATION_CONFIDENCE))
        found = model.stream([sample.path for sample in self.validation], plan)
        return measure(self.validation, list(found), model.class_names).map


def costs_of(files: Sequence[bytes]) -> list[Cost]:
    """Lowest deciles of the time on one thread. The files take turns, so that a busy moment slows them all alike."""
    interpreters = [start_interpreter(content, threads=1) for content in files]
    times: list[list[float]] = [[] for _ in files]
    for _ in range(ROUNDS):
        for interpreter, own in zip(interpreters, times, strict=True):
            interpreter.invoke()  # the others have emptied the processor's caches
            for _ in range(RUNS_IN_A_ROUND):
                started = time.perf_counter()
                interpreter.invoke()
                own.append(time.perf_counter() - started)
    return [
        Cost(1000 * statistics.quantiles(own, n=10)[0], len(content) / 1e6)
        for content, own in zip(files, times, strict=True)
    ]

"""What an export is compared with: the network as a plain module, which shares no trace and no fold with the file."""

from dataclasses import replace
from functools import partial

import torch

from detector.core.card import ModelCard
from detector.evaluation import parity
from detector.evaluation.parity import Budget, Reference
from detector.exporters.settings import ExportImages
from detector.graph.folding import fold_batch_norms
from detector.graph.tracing import trace
from detector.models.checkpoint import Checkpoint
from detector.models.torch_backend import Forward, TorchBackend
from detector.quantization.calibration import evenly
from detector.quantization.equalization import equalized
from detector.quantization.simulation import simulate
from detector.runtime.predictor import Predictor

DOUBTFUL_MAP = 0.1
DOUBTFUL_SCALE = 2  # the export's sides over the model's own, or the other way round


def run_checkpoint(checkpoint: Checkpoint, card: ModelCard, images: ExportImages, budget: Budget) -> Reference:
    """A QAT checkpoint is its int8 simulation. That does share both, so they are proven apart, in float."""
    network, ranges = checkpoint.network(), checkpoint.description.ranges
    forward = simulate(network, card.image_size, ranges) if ranges else network
    paths, labels = (evenly(each, budget.images) for each in (images.parity, images.labels))
    spare = evenly(sorted({*images.calibration} - {*paths}), budget.images - len(paths))
    reference = parity.run_reference(_predictor(forward, card), paths, labels, spare, card.target, budget)

    failures = []
    if ranges:
        graph = fold_batch_norms(equalized(trace(network, card.image_size), ranges))
        traced = _predictor(partial(graph.run, execute=lambda _, step: step.in_torch(torch)), card)
        error = parity.candidate_error(_predictor(network, card), traced, reference.canvases, reference.confidence)
        failures += [f"once traced, {each}" for each in error.failures(budget.fp32_candidate_error, card)]

    own_size, metrics = checkpoint.card.image_size, reference.metrics
    scale = max(*own_size, *card.image_size) / min(max(own_size), max(card.image_size))
    if metrics and own_size != card.image_size and (metrics.map < DOUBTFUL_MAP or scale > DOUBTFUL_SCALE):
        as_trained = _predictor(forward, replace(card, image_size=own_size))
        own = parity.run_reference(as_trained, paths, labels, (), card.target, budget).metrics
        if own and metrics.map < budget.size_map_kept * own.map:
            failures.append(
                f"the checkpoint's mAP is {metrics.map:.4f} at image_size={list(card.image_size)}, and {own.map:.4f} "
                f"at its own {list(own_size)}. Export at its own size, or train at this one"
            )
    return replace(reference, failures=failures + reference.failures)


def _predictor(forward: Forward, card: ModelCard) -> Predictor:
    return Predictor(TorchBackend(forward, torch.device("cpu"), card.image_size), replace(card, target="raw"))

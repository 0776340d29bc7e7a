"""Parity: does a written file find what its checkpoint finds, from image file to final boxes?"""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Count, Fraction, Precision
from detector.core.console import track
from detector.core.detections import Detections
from detector.core.placement import Placement
from detector.datasets.dataset import Sample
from detector.evaluation.matching import MATCH_IOU, UNMATCHED, match
from detector.evaluation.metrics import Metrics, has_objects, measure
from detector.runtime.options import DEFAULT_CONFIDENCE
from detector.runtime.predictor import Predictor, read_frame

FAINTEST = 0.05  # a checkpoint with no score above this has found nothing
CANDIDATE_IMAGES = 8
MOST_CANDIDATES = 200  # of each image


@dataclass(frozen=True)
class Budget:
    enabled: bool
    images: Count
    float_map_change: Fraction
    int8_map_kept: Fraction
    int8_map_loss: Fraction
    float_agreement: Fraction
    int8_agreement: Fraction
    fp32_candidate_error: Fraction
    fp16_candidate_error: Fraction


@dataclass(frozen=True)
class Agreement:
    """Each side's confident detections, looked for among the other's."""

    confidence: float
    compared: int
    matched: int
    mean_iou: float

    @property
    def share(self) -> float:
        return self.matched / self.compared if self.compared else 0.0


@dataclass(frozen=True)
class CandidateError:
    """The largest differences before merging."""

    box_pixels: float
    score: float


@dataclass(frozen=True)
class Parity:
    images: int
    agreement: Agreement
    candidates: CandidateError | None  # float files that do no merging of their own
    checkpoint: Metrics | None  # where there are labels
    exported: Metrics | None
    latency_ms: float
    failures: list[str]

    @property
    def map_kept(self) -> float | None:
        return (
            self.exported.map / self.checkpoint.map
            if self.exported and self.checkpoint and self.checkpoint.map
            else None
        )


def check_parity(
    checkpoint: Predictor,
    exported: Predictor,
    paths: Sequence[Path],
    samples: Sequence[Sample],
    precision: Precision,
    budget: Budget,
    confidence: float,
) -> Parity:
    """`samples` are the labels of `paths`, or empty."""
    merge = "nms" if exported.card.target == "detections" else None
    expected, found = (
        list(track(side.predict_all(paths, confidence=confidence, merge=merge), f"Running the {name}", len(paths)))
        for name, side in (("checkpoint", checkpoint), ("exported file", exported))
    )
    card, failures = checkpoint.card, []
    frames = (read_frame(path, card) for path in paths[:CANDIDATE_IMAGES])
    canvases = [Placement.fit(frame.size, card.image_size, card.resize).paint(frame.pixels) for frame in frames]

    agreement = _agreement(expected, found, confidence)
    least = budget.int8_agreement if precision == "int8" else budget.float_agreement
    if not any((each.scores >= FAINTEST).any() for each in expected):
        failures.append(f"the checkpoint finds nothing in these {len(paths)} images, so there is nothing to compare")
    elif agreement.share < least:
        failures.append(f"{agreement.share:.1%} of the detections match, and the budget is {least:.0%}")

    candidates = None
    if precision != "int8" and not merge:
        candidates = _candidate_error(checkpoint, exported, canvases, agreement.confidence / 2)
        most = budget.fp32_candidate_error if precision == "fp32" else budget.fp16_candidate_error
        if not (candidates.score <= most and candidates.box_pixels <= most * max(card.image_size)):
            failures.append(
                f"candidates differ by up to {candidates.box_pixels:.3g} px and {candidates.score:.3g} in score, "
                f"and the budget is {most * max(card.image_size):.3g} px and {most:g}"
            )

    before = after = None
    if has_objects(samples):
        before, after = (measure(samples, side, card.class_names) for side in (expected, found))
        failures += _map_failures(before.map, after.map, precision, budget)
    return Parity(len(paths), agreement, candidates, before, after, _latency_ms(exported, canvases), failures)


def _map_failures(before: float, after: float, precision: Precision, budget: Budget) -> list[str]:
    if precision == "int8":
        passes = after >= budget.int8_map_kept * before or before - after < budget.int8_map_loss
        allowed = f"to keep {budget.int8_map_kept:.0%} or lose under {budget.int8_map_loss:g}"
    else:
        passes, allowed = (
            abs(after - before) <= budget.float_map_change,
            f"a change of {budget.float_map_change:g}",
        )
    return [] if passes else [f"mAP went from {before:.4f} to {after:.4f}, and the budget is {allowed}"]


def _agreement(expected: Sequence[Detections], found: Sequence[Detections], lowest: float) -> Agreement:
    """A partner may score half as much, so that a box near the threshold is no failure."""
    top_score = max((float(each.scores.max(initial=0)) for each in expected), default=0)
    confidence = max(min(DEFAULT_CONFIDENCE, top_score / 2), FAINTEST, 1.25 * lowest)
    compared, overlaps = 0, []
    for pair in zip(expected, found, strict=True):
        for one, other in (pair, pair[::-1]):
            one, other = one[one.scores >= confidence], other[other.scores >= confidence / 2]
            ious = geometry.ious(one.boxes, other.boxes) * (one.class_ids[:, None] == other.class_ids)
            partners = match(ious, MATCH_IOU)
            compared += len(one)
            overlaps += ious[partners != UNMATCHED, partners[partners != UNMATCHED]].tolist()
    return Agreement(confidence, compared, len(overlaps), statistics.fmean(overlaps or [0]))


def _candidate_error(
    checkpoint: Predictor, exported: Predictor, canvases: Sequence[np.ndarray], confidence: float
) -> CandidateError:
    thresholds = np.full(len(checkpoint.class_names), confidence / 2, np.float32)
    box_error = score_error = 0.0
    for pair in zip(
        checkpoint.candidates(canvases, thresholds), exported.candidates(canvases, thresholds), strict=True
    ):
        for one, other in (pair, pair[::-1]):
            one, side = one[one.scores >= confidence].best(MOST_CANDIDATES), max(checkpoint.image_size)
            if not len(one):
                continue
            if not len(other):
                return CandidateError(side, float(one.scores[0]))
            pixels = np.abs(one.boxes[:, None] - other.boxes).max(axis=2) + side * (
                one.class_ids[:, None] != other.class_ids
            )
            scores = np.abs(one.scores[:, None] - other.scores)
            nearest = np.arange(len(one)), (pixels / side + scores).argmin(axis=1)
            box_error, score_error = (
                max(box_error, float(pixels[nearest].max())),
                max(score_error, float(scores[nearest].max())),
            )
    return CandidateError(box_error, score_error)


def _latency_ms(predictor: Predictor, canvases: Sequence[np.ndarray]) -> float:
    """The network alone, for the report. No verdict depends on it."""
    times = []
    for canvas in canvases:
        started = time.perf_counter()
        predictor.backend.run(canvas[None])
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)

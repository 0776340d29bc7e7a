"""Parity: does a written file find what its checkpoint finds, from image file to final boxes?"""

import statistics
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from detector.core import boxes as geometry
from detector.core.card import Count, Fraction, ModelCard, Precision
from detector.core.console import track
from detector.core.detections import Detections
from detector.core.placement import Placement
from detector.datasets.dataset import Sample
from detector.evaluation.matching import MATCH_IOU, UNMATCHED, match
from detector.evaluation.metrics import EVALUATION_CONFIDENCE, Metrics, has_objects, measure, with_room_for
from detector.runtime.options import DEFAULT_CONFIDENCE
from detector.runtime.predictor import Predictor, read_frame

FAINTEST = 0.05  # a checkpoint with no score above this has found nothing
CANDIDATE_IMAGES = 8
TIMED_IMAGES = 3
EXTRA_IMAGES = 100  # at most
COMPARED_CANDIDATES = 200  # of each image, at most


@dataclass(frozen=True)
class Budget:
    enabled: bool
    images: Count
    min_detections: Count
    size_map_kept: Fraction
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

    def failures(self, most: float, card: ModelCard) -> list[str]:
        most_pixels = most * max(card.image_size)
        if self.score <= most and self.box_pixels <= most_pixels:
            return []
        return [
            f"candidates differ by up to {self.box_pixels:.3g} px and {self.score:.3g} in score, "
            f"and the budget is {most_pixels:.3g} px and {most:g}"
        ]


@dataclass(frozen=True)
class Reference:
    """What the checkpoint finds."""

    checkpoint: Predictor
    paths: Sequence[Path]
    samples: Sequence[Sample]  # the labels of the first paths, or none
    extra_images: int  # the last paths, added because the others gave too few detections
    max_detections: int
    found: Sequence[Detections]
    metrics: Metrics | None
    failures: list[str]  # why no file could be proven against it

    @property
    def confidence(self) -> float:
        return _confidence(self.found)

    @cached_property
    def canvases(self) -> list[np.ndarray]:
        """The images with the highest scores, which are sure to have candidates."""
        best = np.argsort([-each.scores.max(initial=0) for each in self.found], kind="stable")[:CANDIDATE_IMAGES]
        card = self.checkpoint.card
        frames = (read_frame(self.paths[index], card) for index in best)
        return [Placement.fit(frame.size, card.image_size, card.resize).paint(frame.pixels) for frame in frames]


@dataclass(frozen=True)
class Parity:
    images: int
    extra_images: int
    agreement: Agreement
    candidates: CandidateError | None  # float files that do no merging of their own
    checkpoint: Metrics | None  # where there are labels
    exported: Metrics | None
    latency_ms: float
    reported: int | None  # how many boxes a file with a confidence of its own reports
    failures: list[str]
    is_conclusive: bool  # false if the fault lies with the checkpoint or the images

    @property
    def map_kept(self) -> float | None:
        return (
            self.exported.map / self.checkpoint.map
            if self.exported and self.checkpoint and self.checkpoint.map
            else None
        )


def run_reference(
    checkpoint: Predictor,
    paths: Sequence[Path],
    samples: Sequence[Sample],
    spare: Sequence[Path],
    target: str,
    budget: Budget,
) -> Reference:
    """`samples` are the labels of `paths`, or empty. `spare` images are used if `paths` give too few detections."""
    card, failures = checkpoint.card, []
    limit = (card.merging if target == "detections" else with_room_for(samples, card.merging)).max_detections
    found = _run(checkpoint, "checkpoint", paths, limit)
    metrics = measure(samples, found, card.class_names) if has_objects(samples) else None
    extra = spare[:EXTRA_IMAGES] if _confident_count(found) < budget.min_detections else []
    found += _run(checkpoint, "checkpoint", extra, limit)
    if (count := _confident_count(found)) < budget.min_detections:
        failures.append(
            f"the checkpoint finds {f'only {count} objects' if count else 'nothing'} in these {len(found)} images, and "
            f"a proof needs {budget.min_detections}. Give data= more images that show its objects, or train for longer"
        )
    return Reference(checkpoint, [*paths, *extra], samples, len(extra), limit, found, metrics, failures)


def check_parity(
    reference: Reference,
    exported: Predictor,
    precision: Precision,
    budget: Budget,
    stricter: tuple[Predictor, float] | None = None,
) -> Parity:
    """`stricter` is a twin of the file, and the confidence below which it must leave the file's boxes out."""
    found = _run(exported, "exported file", reference.paths, reference.max_detections)
    card, before, doubts, failures = exported.card, reference.metrics, list(reference.failures), []

    agreement = _agreement(reference.found, found, reference.confidence)
    least = budget.int8_agreement if precision == "int8" else budget.float_agreement
    if agreement.compared and agreement.share < least:
        failures.append(f"{agreement.share:.1%} of the detections match, and the budget is {least:.0%}")

    candidates = after = reported = None
    if precision != "int8" and card.target != "detections":
        candidates = candidate_error(reference.checkpoint, exported, reference.canvases, reference.confidence)
        most = budget.fp32_candidate_error if precision == "fp32" else budget.fp16_candidate_error
        failures += candidates.failures(most, card)

    if before:
        after = measure(reference.samples, found[: len(reference.samples)], card.class_names)
        failures += _map_failures(before.map, after.map, precision, budget)
        if not doubts and before.map <= (budget.int8_map_loss if precision == "int8" else budget.float_map_change):
            doubts.append(
                f"the checkpoint's mAP is {before.map:.4f}, which a file that finds nothing would match. "
                "Check data= and image_size=, or train for longer"
            )

    if stricter:
        twin, confidence = stricter
        kept, every = _run(twin, "exported file", reference.paths, reference.max_detections), found
        reported = sum(map(len, kept))
        if card.tile_scale:  # a faint piece widens the box that it joins at a seam, so only whole views can be equal
            kept, every = (
                _run(each, "exported file", reference.paths, reference.max_detections, tile=False)
                for each in (twin, exported)
            )
        if not all(_is_same(sure, each[each.scores >= confidence]) for sure, each in zip(kept, every, strict=True)):
            failures.append(f"the file does not report exactly its boxes that score {confidence:g} or more")

    images, latency = len(found) - reference.extra_images, _latency_ms(exported, reference.canvases)
    return Parity(
        images,
        reference.extra_images,
        agreement,
        candidates,
        before,
        after,
        latency,
        reported,
        doubts + failures,
        not doubts,
    )


def _run(
    predictor: Predictor, name: str, paths: Sequence[Path], limit: int, tile: bool | None = None
) -> list[Detections]:
    found = predictor.predict_all(paths, confidence=EVALUATION_CONFIDENCE, max_detections=limit, tile=tile)
    return list(track(found, f"Running the {name}", len(paths)))


def _confidence(found: Sequence[Detections]) -> float:
    """The score from which a detection is compared. It is lower for a model that is sure of nothing."""
    top_score = max((float(each.scores.max(initial=0)) for each in found), default=0)
    return max(min(DEFAULT_CONFIDENCE, top_score / 2), FAINTEST)


def _confident_count(found: Sequence[Detections]) -> int:
    return int((np.concatenate([each.scores for each in found]) >= _confidence(found)).sum())


def _is_same(one: Detections, other: Detections) -> bool:
    return (
        len(one) == len(other)
        and np.allclose(one.boxes, other.boxes, atol=0.01)
        and np.allclose(one.scores, other.scores)
    )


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


def _agreement(expected: Sequence[Detections], found: Sequence[Detections], confidence: float) -> Agreement:
    """A partner may score half as much, so that a box near the threshold is no failure."""
    compared, overlaps = 0, []
    for pair in zip(expected, found, strict=True):
        for one, other in (pair, pair[::-1]):
            one, other = one[one.scores >= confidence], other[other.scores >= confidence / 2]
            ious = geometry.ious(one.boxes, other.boxes) * (one.class_ids[:, None] == other.class_ids)
            partners = match(ious, MATCH_IOU)
            compared += len(one)
            overlaps += ious[partners != UNMATCHED, partners[partners != UNMATCHED]].tolist()
    return Agreement(confidence, compared, len(overlaps), statistics.fmean(overlaps or [0]))


def candidate_error(
    checkpoint: Predictor, exported: Predictor, canvases: Sequence[np.ndarray], confidence: float
) -> CandidateError:
    thresholds = np.full(len(checkpoint.class_names), confidence / 4, np.float32)
    box_error = score_error = 0.0
    for pair in zip(
        checkpoint.candidates(canvases, thresholds), exported.candidates(canvases, thresholds), strict=True
    ):
        for one, other in (pair, pair[::-1]):
            one, side = one[one.scores >= confidence / 2].best(COMPARED_CANDIDATES), max(checkpoint.image_size)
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
    for canvas in canvases[:TIMED_IMAGES]:
        started = time.perf_counter()
        predictor.backend.run(canvas[None])
        times.append(time.perf_counter() - started)
    return 1000 * statistics.median(times)

"""The boxes that fall short of the threshold, which show where a model hesitates."""

from dataclasses import replace

import numpy as np

from detector.core.detections import Detections
from detector.runtime.options import Plan

LOWEST_SCORE = 0.05
MOST_NEAR_MISSES = 300


def can_look_lower(plan: Plan) -> bool:
    """Only in plain NMS does a weak box leave the others as they are."""
    return (plan.methods or [plan.merging.method]) == ["nms"] and not plan.views and not plan.tile


def looking_lower(plan: Plan) -> Plan:
    thresholds = np.where(plan.thresholds > 1, plan.thresholds, np.minimum(plan.thresholds, LOWEST_SCORE))
    merging = replace(plan.merging, max_detections=plan.merging.max_detections + MOST_NEAR_MISSES)
    return replace(plan, thresholds=thresholds, merging=merging)


def sifted(found: Detections, plan: Plan) -> tuple[Detections, Detections]:
    """Of what `looking_lower(plan)` found, what the plan itself would have, and the near misses."""
    passes = found.scores >= plan.thresholds[found.class_ids]
    return found[passes][: plan.merging.max_detections], found[~passes]

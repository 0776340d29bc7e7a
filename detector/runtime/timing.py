"""`detector benchmark`: where the time from an image file to boxes goes, on this machine."""

import itertools
import statistics
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from detector.core.placement import Placement
from detector.runtime.options import Plan
from detector.runtime.postprocessing.merging import merge
from detector.runtime.predictor import Predictor

STAGES = ("read", "resize", "network", "decode", "merge")
WARM_UP = 3


@dataclass(frozen=True)
class Timing:
    stages_ms: dict[str, float]  # medians, for one plain view
    latency_ms: float  # the median from file to boxes, with TTA and tiles if asked for
    images_per_second: float  # when streamed
    peak_memory_mib: float | None  # the process's, so it tells only of the first model that is timed
    precisions: dict[str, "Timing"] = field(default_factory=dict)  # the same model's other files, by their names


def time_predictor(predictor: Predictor, paths: Sequence[Path], plan: Plan, runs: int) -> Timing:
    paths = list(itertools.islice(itertools.cycle(paths), runs))
    laps = [_laps(predictor, path, plan) for path in paths[:1] * WARM_UP + paths][WARM_UP:]
    latencies = []
    for path in paths:
        started = time.perf_counter()
        predictor.detect([predictor.frame(path, plan)], plan)
        latencies.append(time.perf_counter() - started)
    list(predictor.stream(paths[:WARM_UP], plan))  # the first stream opens a session of its own
    started = time.perf_counter()
    throughput = sum(1 for _ in predictor.stream(paths, plan)) / (time.perf_counter() - started)
    stages = {
        name: 1000 * statistics.median(times) for name, times in zip(STAGES, zip(*laps, strict=True), strict=True)
    }
    return Timing(stages, 1000 * statistics.median(latencies), throughput, _peak_memory_mib())


def _laps(predictor: Predictor, path: Path, plan: Plan) -> list[float]:
    marks = [time.perf_counter()]
    frame = predictor.frame(path, plan)
    marks.append(time.perf_counter())
    canvas = Placement.fit(frame.size, predictor.image_size, predictor.card.resize).paint(frame.pixels)
    marks.append(time.perf_counter())
    outputs = predictor.backend.run(canvas[None])
    marks.append(time.perf_counter())
    candidates = predictor.decode(outputs, 0, plan.thresholds)
    marks.append(time.perf_counter())
    merge(candidates, plan.merging, plan.methods)
    marks.append(time.perf_counter())
    return [end - start for start, end in itertools.pairwise(marks)]


def _peak_memory_mib() -> float | None:
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)

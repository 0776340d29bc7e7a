"""detector.benchmark"""

from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from detector.api.config import configure
from detector.api.load import MODEL_KEY, load_configured
from detector.api.predict import sources_of
from detector.core.card import Count, Size
from detector.core.checking import checked
from detector.core.console import say, show_table
from detector.core.errors import InputError
from detector.core.keys import BenchmarkKeys
from detector.runtime.options import PredictOptions
from detector.runtime.timing import Timing, time_predictor
from detector.zoo.model_files import is_export, model_file


@dataclass(frozen=True)
class _Keys:
    model: Path
    runs: Count
    profile: bool
    threads: Count | None


def benchmark(**keys: Unpack[BenchmarkKeys]) -> Timing:
    """Latency by stage, throughput and peak memory on this machine. Takes the keys of `detector benchmark --help`.

    Example:
        >>> timing = detector.benchmark(model="best-int8.tflite", source="photos", threads=1)
        >>> print(timing.latency_ms, timing.stages_ms["network"])
    """
    config = configure("benchmark", keys, MODEL_KEY)
    own, options = checked(config, _Keys), checked(config, PredictOptions)
    if own.profile and is_export(model_file(own.model)):
        raise InputError(f"profile=true needs a checkpoint, and {own.model} is an export.")
    sources, _ = sources_of(config["source"])
    paths = [source.path for source in sources if not source.is_video]
    if not paths:
        raise InputError(f"The source {config['source']} holds no images, and benchmark does not time videos.")

    predictor = load_configured(config)
    timing = time_predictor(predictor, paths, predictor.plan(options), own.runs)
    if own.profile:
        _show_profile(model_file(own.model), predictor.image_size, own.threads)
    stages = timing.stages_ms | {"file to boxes": timing.latency_ms}
    show_table(("Stage", "Median ms"), [(name, f"{ms:.2f}") for name, ms in stages.items()])
    memory = f" Peak memory {timing.peak_memory_mib:.0f} MiB." if timing.peak_memory_mib else ""
    say(f"Streamed: {timing.images_per_second:.1f} images/s.{memory}")
    return timing


def _show_profile(path: Path, size: Size, threads: int | None) -> None:
    from detector.models.checkpoint import read_checkpoint
    from detector.models.profiling import LayerCost, profile_layers
    from detector.models.thread_limit import torch_threads

    with torch_threads(threads):
        costs = profile_layers(read_checkpoint(path).network(), size)
    totals = (sum(getattr(each, name) for each in costs) for name in ("ms", "flops", "parameters"))
    rows = [
        (each.layer, f"{each.ms:.2f}", f"{each.flops / 1e9:.3f}", f"{each.parameters:,}")
        for each in [*costs, LayerCost("total", *totals)]
    ]
    show_table(("Layer", "ms", "GFLOPs", "Parameters"), rows)
    say("")

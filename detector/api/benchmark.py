"""detector.benchmark"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, Unpack

from detector.api.config import configure
from detector.api.load import MODEL_KEY, load_configured
from detector.api.precisions import PRECISIONS, files_beside, trial_exports
from detector.core.card import Count, Precision, Size
from detector.core.checking import checked
from detector.core.console import say, show_table, warn
from detector.core.errors import InputError
from detector.core.keys import BenchmarkKeys
from detector.runtime.io.sources import sources_of
from detector.runtime.options import PredictOptions
from detector.runtime.predictor import Predictor
from detector.runtime.timing import STAGES, Timing, time_predictor
from detector.zoo.model_files import is_export, model_file


@dataclass(frozen=True)
class _Keys:
    model: Path
    runs: Count
    profile: bool
    threads: Count | None
    precision: Precision | tuple[Precision, ...] | None
    format: Literal["onnx", "tflite"] | None


def benchmark(**keys: Unpack[BenchmarkKeys]) -> Timing:
    """Time a model, and each of its precisions, on this machine. Takes the keys of `detector benchmark --help`.

    Example:
        >>> timing = detector.benchmark(model="best-int8.tflite", source="photos", threads=1)
        >>> print(timing.latency_ms, timing.stages_ms["network"])
        >>> print(detector.benchmark(model="best.ckpt").precisions["onnx int8"].latency_ms)
    """
    config = configure("benchmark", keys, MODEL_KEY)
    own, options = checked(config, _Keys), checked(config, PredictOptions)
    model = model_file(own.model)
    for key in ("profile", "format"):
        if getattr(own, key) and is_export(model):
            raise InputError(f"{key}= needs a checkpoint, and {own.model} is an export. Leave {key}= out.")
    precisions = [own.precision] if isinstance(own.precision, str) else own.precision
    if own.format and precisions == ():
        raise InputError("format= has no effect with precision=[]. Leave one of them out.")
    sources, _ = sources_of(config["source"])
    paths = [source.path for source in sources if not source.is_video]
    if not paths:
        raise InputError(f"The source {config['source']} holds no images, and benchmark does not time videos.")

    def timed(predictor: Predictor) -> Timing:
        return time_predictor(predictor, paths, predictor.plan(options), own.runs)

    predictor = load_configured(config)
    timing, others, sizes = timed(predictor), {}, [model.stat().st_size]
    if own.profile:
        _show_profile(model, predictor.image_size, own.threads)
    with TemporaryDirectory() as folder:
        wanted = dict.fromkeys(PRECISIONS if precisions is None else precisions)
        if is_export(model):
            files = files_beside(model, wanted, must_exist=precisions is not None)
        else:
            files = trial_exports(model, own.format or "onnx", wanted, predictor.image_size, paths, Path(folder))
        for name, file in files.items():
            try:
                others[name] = replace(timed(load_configured(config | {"model": str(file)})), peak_memory_mib=None)
                sizes.append(file.stat().st_size)
            except (InputError, ModuleNotFoundError) as error:  # a device may have only one of the two runtimes
                warn(f"{name} is left out: {error}")
    _show_timings({model.name: timing} | others, sizes)
    return replace(timing, precisions=others)


def _show_timings(timings: dict[str, Timing], sizes: Sequence[int]) -> None:
    (name, first), columns = next(iter(timings.items())), timings.values()
    rows = [
        *([f"{stage}, ms", *(f"{each.stages_ms[stage]:.2f}" for each in columns)] for stage in STAGES),
        ["file to boxes, ms", *(f"{each.latency_ms:.2f}" for each in columns)],
        ["streamed, images/s", *(f"{each.images_per_second:.1f}" for each in columns)],
        ["file, MB", *(f"{size / 1e6:.1f}" for size in sizes)],
    ]
    show_table(("Median", *timings), rows)
    if first.peak_memory_mib:
        say(f"Peak memory with {name}: {first.peak_memory_mib:.0f} MiB.")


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

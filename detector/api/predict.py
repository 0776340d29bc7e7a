"""detector.predict"""

import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Unpack

from detector.api.config import configure
from detector.api.load import MODEL_KEY, load_configured
from detector.api.prelabels import label_request
from detector.core.checking import checked
from detector.core.console import say
from detector.core.drawing import BUILTIN_FONT, load_font
from detector.core.errors import InputError
from detector.core.keys import PredictKeys
from detector.core.outputs import Outputs
from detector.runtime.io.results import DETECTIONS
from detector.runtime.io.run import Prediction, PredictionRun
from detector.runtime.io.sources import sources_of
from detector.runtime.io.stopping import Stopped
from detector.runtime.io.streaming import Streaming
from detector.runtime.options import PredictOptions, StreamOptions
from detector.runtime.prelabels import PreLabels


@dataclass(frozen=True)
class _Keys:
    out: Path | None
    draw: bool
    font: str


def predict(**keys: Unpack[PredictKeys]) -> Prediction:
    """Run a model on files, a URL or a camera, and write the results. Takes the keys of `detector predict --help`.

    To have the detections in memory instead, use `detector.load`.

    Example:
        >>> outcome = detector.predict(model="best.onnx", source="photos", confidence=0.4, classes=["person"])
        >>> print(outcome.detections, "objects, written to", outcome.folder)
    """
    config = configure(
        "predict", keys, MODEL_KEY | {"source": "an image, a video, a folder, a glob, a URL or a camera's number"}
    )
    own, options, streamed = checked(config, _Keys), checked(config, PredictOptions), checked(config, StreamOptions)
    sources, left_out = sources_of(config["source"], streamed)
    if own.draw:
        load_font(own.font)  # a bad one is refused before any work
    elif own.font != BUILTIN_FONT:
        raise InputError("font= has no effect with draw=false. Leave out one of them.")
    predictor = load_configured(config)
    plan, request = predictor.plan(options), label_request(config, predictor.card)
    outputs = Outputs.create(own.out, "predict")

    labels = PreLabels(outputs, request)
    streaming = Streaming(predictor, plan, streamed, sources, with_near_misses=bool(request.formats))
    outcome = PredictionRun(streaming, predictor.class_names, outputs, own.font if own.draw else None, labels).process()
    outcome.left_out = left_out
    if outcome.images:
        beside = [*["drawings"] * own.draw, *["tracks"] * streamed.track]
        say(f"Found {outcome.detections} objects in {outcome.images} image{'s' * (outcome.images > 1)}.")
        if streamed.track:
            counts = ", ".join(f"{count} {name}" for name, count in outcome.counts.items())
            say(f"Distinct objects: {counts or 'none'}.")
        say(f"Wrote {outputs.folder / DETECTIONS}" + (f", with {' and '.join(beside)} beside it" if beside else ""))
        labels.announce()
    problems = sorted(outcome.unreadable)
    info = streaming.clips[0].info
    is_cameras_end = info and info.is_live and outcome.stopped_by == signal.SIGINT
    if outcome.stopped_by and not is_cameras_end:
        raise Stopped("\n".join([*problems, "Stopped early. What was found so far is kept."]), outcome.stopped_by)
    if problems:
        rest = ["The other files were done."] if len(sources) > len(problems) else []
        raise InputError("\n".join([*problems, *rest]))
    return outcome

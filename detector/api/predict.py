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
from detector.datasets.generated import BUILTIN, builtin_dataset
from detector.runtime.io.results import DETECTIONS
from detector.runtime.io.run import Prediction, PredictionRun
from detector.runtime.io.sources import Source, describe_left_out, find_sources
from detector.runtime.io.stopping import Stopped
from detector.runtime.options import PredictOptions
from detector.runtime.prelabels import PreLabels


@dataclass(frozen=True)
class _Keys:
    out: Path | None
    draw: bool
    font: str
    labels: tuple[str, ...]


def predict(**keys: Unpack[PredictKeys]) -> Prediction:
    """Run a model on files or a camera, and write the results. Takes the keys of `detector predict --help`.

    To have the detections in memory instead, use `detector.load`.

    Example:
        >>> outcome = detector.predict(model="best.onnx", source="photos", confidence=0.4, classes=["person"])
        >>> print(outcome.detections, "objects, written to", outcome.folder)
    """
    config = configure(
        "predict", keys, MODEL_KEY | {"source": "an image, a video, a folder, a glob or a camera's number"}
    )
    own, options = checked(config, _Keys), checked(config, PredictOptions)
    sources, left_out = sources_of(config["source"])
    if own.draw:
        load_font(own.font)  # a bad one is refused before any work
    elif own.font != BUILTIN_FONT:
        raise InputError("font= has no effect with draw=false. Leave out one of them.")
    predictor = load_configured(config)
    plan, request = predictor.plan(options), label_request(config, predictor.card)
    outputs = Outputs.create(own.out, "predict")

    labels = PreLabels(outputs, request)
    outcome = PredictionRun(predictor, plan, outputs, own.draw, own.font, labels).process(sources)
    outcome.left_out = left_out
    if outcome.images:
        beside = [*(["drawings"] if own.draw else []), *(f"{name} labels" for name in own.labels)]
        say(f"Found {outcome.detections} objects in {outcome.images} image{'s' * (outcome.images > 1)}.")
        say(f"Wrote {outputs.folder / DETECTIONS}" + (f", with {' and '.join(beside)} beside it" if beside else ""))
    problems = sorted(outcome.unreadable)
    is_cameras_end = sources[0].camera is not None and outcome.stopped_by == signal.SIGINT
    if outcome.stopped_by and not is_cameras_end:
        raise Stopped("\n".join([*problems, "Stopped early. What was found so far is kept."]), outcome.stopped_by)
    if problems:
        rest = ["The other files were done."] if len(sources) > len(problems) else []
        raise InputError("\n".join([*problems, *rest]))
    return outcome


def sources_of(source: object) -> tuple[list[Source], list[Path]]:
    """The images and videos, and the files that are left out, which it names to the user."""
    is_builtin = source == BUILTIN and not Path(BUILTIN).exists()
    sources, left_out = find_sources(str(builtin_dataset() / "images" / "val" if is_builtin else source))
    if left_out:
        say(describe_left_out(left_out))
    return sources, left_out

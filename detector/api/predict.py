"""detector.predict"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from detector.api.config import configure
from detector.api.load import MODEL_KEY, load_configured
from detector.core.checking import checked
from detector.core.console import say
from detector.core.drawing import load_font
from detector.core.errors import InputError
from detector.core.files import output_folder
from detector.datasets.generated import BUILTIN, builtin_dataset
from detector.runtime.io.results import DETECTIONS
from detector.runtime.io.run import Prediction, PredictionRun
from detector.runtime.io.sources import Source, find_sources
from detector.runtime.options import PredictOptions


@dataclass(frozen=True)
class _Keys:
    out: Path | None
    draw: bool
    font: str
    labels: tuple[Literal["coco", "yolo", "kitti"], ...]


def predict(**keys: Any) -> Prediction:
    """Run a model on files or a camera, and write the results. Takes the keys of `detector predict`."""
    config = configure(
        "predict", keys, MODEL_KEY | {"source": "an image, a video, a folder, a glob or a camera's number"}
    )
    own, options, sources = (
        checked(config, _Keys),
        checked(config, PredictOptions),
        sources_of(config["source"]),
    )
    load_font(own.font)  # a bad one is refused before any work
    predictor = load_configured(config)
    plan, folder = predictor.plan(options), output_folder(own.out, "predict")
    # An earlier run's drawings, inside the source, are not new input.
    inner = folder.resolve()
    if (inner / DETECTIONS).exists():
        sources = [source for source in sources if inner not in source.path.resolve().parents] or sources

    outcome = PredictionRun(predictor, plan, folder, own.draw, own.font).process(sources, own.labels)
    if outcome.images:
        beside = [*(["drawings"] if own.draw else []), *(f"{name} labels" for name in own.labels)]
        say(f"Found {outcome.detections} objects in {outcome.images} image{'s' * (outcome.images > 1)}.")
        say(f"Wrote {folder / DETECTIONS}" + (f", with {' and '.join(beside)} beside it" if beside else ""))
    if outcome.unreadable:
        rest = ["The other files were done."] if len(sources) > len(outcome.unreadable) else []
        raise InputError("\n".join([*sorted(outcome.unreadable), *rest]))
    return outcome


def sources_of(source: object) -> list[Source]:
    is_builtin = source == BUILTIN and not Path(BUILTIN).exists()
    return find_sources(str(builtin_dataset() / "images" / "val" if is_builtin else source))

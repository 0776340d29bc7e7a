"""What Frigate needs of a model, and its config."""

import math
from pathlib import Path

import yaml

from detector.core.card import ModelCard
from detector.core.console import warn
from detector.core.errors import InputError
from detector.exporters.targets import Blueprint

MODEL_FOLDER = "/config/model_cache"  # inside Frigate's container
LOWEST_SCORE = 0.4  # its readers drop the rest, whatever its config says
READERS = {
    "yolov8": {"model_type": "yolo-generic", "input_tensor": "nchw", "input_dtype": "float"},
    "detections": {"model_type": "ssd", "input_tensor": "nhwc", "input_dtype": "int"},
}


def require_undistorted(blueprint: Blueprint) -> None:
    card, candidates, classes = blueprint.card, blueprint.candidate_count, blueprint.coder.class_count
    height, width = card.image_size
    if height != width:
        raise InputError(
            f"Frigate would stretch its square crops to this model's {[height, width]}. "
            f"Export it square, with image_size={max(height, width)}."
        )
    if card.target == "yolov8" and candidates <= 4 + classes:
        raise InputError(
            f"Frigate takes an output's longer axis for its candidates, and this one has only {candidates} "
            f"for {classes} classes. Give a larger image_size=."
        )
    if card.resize == "stretch":
        warn(
            "This model was trained on stretched images, and Frigate keeps objects' shapes. "
            "Unless those images were square, train it with head.resize=letterbox."
        )


def warn_of_faint_thresholds(card: ModelCard) -> None:
    if faint := [name for name, threshold in card.thresholds.items() if threshold < LOWEST_SCORE]:
        warn(f"Frigate drops scores under {LOWEST_SCORE}, which is above the threshold of {', '.join(faint)}.")


def frigate_config(path: Path, labels: Path, card: ModelCard) -> str:
    """Without `objects`, Frigate would track only a class named person."""
    model = {
        "path": _quoted(f"{MODEL_FOLDER}/{path.name}"),
        "labelmap_path": _quoted(f"{MODEL_FOLDER}/{labels.name}"),
        "height": card.image_size[0],
        "width": card.image_size[1],
        "input_pixel_format": "rgb",
        **READERS[card.target],
    }
    lines = [f"# Copy the model and its labels to {MODEL_FOLDER}, and these sections into Frigate's config."]
    if card.target == "detections":
        lines.append("# For a Coral, set path to the file that edgetpu_compiler makes of an int8 model.")
    lines += ["model:", *(f"  {key}: {value}" for key, value in model.items())]
    lines += ["objects:", "  track:", *(f"    - {_quoted(name)}" for name in card.class_names)]
    if card.thresholds:
        lines.append("  filters:")
    for name, threshold in card.thresholds.items():
        lines += [f"    {_quoted(name)}:", *(f"      {key}: {threshold:f}" for key in ("min_score", "threshold"))]
    return "".join(f"{line}\n" for line in lines)


def _quoted(text: str) -> str:
    """Always, since Frigate's YAML and PyYAML differ on which bare words are numbers."""
    return yaml.safe_dump(text, default_style='"', allow_unicode=True, width=math.inf).strip()

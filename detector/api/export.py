"""detector.export"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from detector.api.config import Config, configure
from detector.api.data import DataKeys, for_model
from detector.api.quiet import quiet
from detector.core.checking import checked
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.images import find_images
from detector.datasets.reading import NoLabelsError
from detector.exporters.settings import ExportImages, ExportSettings
from detector.exporters.targets import TARGETS
from detector.exporters.tflite_file import Converter
from detector.runtime.exported import EXPORTED_SUFFIXES
from detector.zoo.model_files import is_export, model_file

if TYPE_CHECKING:
    from detector.exporters.run import ExportedFile
    from detector.models.checkpoint import Checkpoint


def export(**keys: Any) -> "ExportedFile":
    """Write an ONNX or TFLite file and prove it against its checkpoint. Takes the keys of `detector export`."""
    config = configure("export", keys, {"model": "a checkpoint or a YOLOv5 .pt file"})
    settings = checked(config, ExportSettings)
    settings = replace(settings, model=model_file(settings.model))
    if is_export(settings.model):
        raise InputError(f"{settings.model} is an export already. Give the checkpoint that it came from.")
    file_format = _format(settings)

    with quiet(), Converter() if file_format == "tflite" else nullcontext() as converter:
        from detector.exporters.run import draw_blueprint, export_checkpoint
        from detector.models.checkpoint import read_checkpoint

        checkpoint = read_checkpoint(settings.model)
        blueprint = draw_blueprint(settings, file_format, checkpoint)
        calibrates = blueprint.precision == "int8" and not checkpoint.description.ranges
        needs_images = calibrates or settings.parity.enabled or settings.sample
        images = _images(config, settings.calibration, checkpoint) if needs_images else ExportImages((), ())
        exported = export_checkpoint(settings, checkpoint, blueprint, images, converter)
    say(f"Wrote {', '.join(map(str, [exported.path, *exported.companions]))}")
    say(f"Next: {command_line('predict', model=exported.path, source='IMAGES')}")
    return exported


def _format(settings: ExportSettings) -> str:
    if settings.format:
        return settings.format
    if settings.out and settings.out.suffix.lower() in EXPORTED_SUFFIXES:
        return settings.out.suffix.lower().lstrip(".")
    return TARGETS[settings.target].formats[0] if settings.target in TARGETS else "onnx"


def _images(config: Config, calibration: Path | None, checkpoint: "Checkpoint") -> ExportImages:
    """Calibration takes the training split and parity the validation split, as far as the data has them."""
    if config["data"] is None:
        config = config | ({"data": str(calibration)} if calibration else checkpoint.description.data)
        if config["data"] is None:
            raise InputError(
                f"{checkpoint.path} does not name its training data. Give data=, a dataset or a folder of images."
            )
        if not checked(config, DataKeys).path.exists():
            raise InputError(f"{config['data']}, which {checkpoint.path} was trained on, is not here. Give data=.")
    keys = checked(config, DataKeys)
    try:
        splits = for_model(keys, checkpoint.card, checkpoint.path).splits
    except NoLabelsError:
        paths = _bare_images(keys.path if keys.path.is_dir() else keys.path.parent)
        say(f"{keys.data} has no labels of this model's classes, so parity compares detections, not mAP.")
        return ExportImages(_bare_images(calibration) if calibration else paths, paths)
    if splits.get("val") == []:
        say("No image here is new to the model, so parity uses its training images. Its mAP is no measure of accuracy.")
    train, val = (splits.get(name) or next(iter(splits.values())) for name in ("train", "val"))
    return ExportImages(
        _bare_images(calibration) if calibration else [s.path for s in train], [s.path for s in val], val
    )


def _bare_images(folder: Path) -> list[Path]:
    if not (paths := find_images(folder)):
        raise InputError(f"{folder} holds no images.")
    return paths

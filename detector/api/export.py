"""detector.export"""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from detector.api.config import Config, configure
from detector.api.data import DataKeys, for_model, with_saved_data
from detector.api.quiet import quiet
from detector.core.checking import checked, plain
from detector.core.console import command_line, say
from detector.core.errors import InputError
from detector.core.images import find_images
from detector.core.keys import ExportKeys
from detector.core.nested import leaves
from detector.datasets.reading import NoLabelsError
from detector.exporters.planning import choose_format, draw_blueprint, require_known_names, require_parity_effect
from detector.exporters.settings import ExportImages, ExportSettings
from detector.exporters.tflite_file import Converter
from detector.zoo.model_files import is_export, model_file

if TYPE_CHECKING:
    from detector.exporters.run import ExportedFile
    from detector.models.checkpoint import Checkpoint


def export(**keys: Unpack[ExportKeys]) -> "ExportedFile":
    """Write an ONNX or TFLite file and prove it against its checkpoint. Takes the keys of `detector export --help`.

    Raises:
        ParityError: The file does not find what the checkpoint finds.

    Example:
        >>> exported = detector.export(model="runs/train/best.ckpt", format="tflite")
        >>> model = detector.load(exported.path)
    """
    exported = export_file(keys)
    say(f"Wrote {', '.join(map(str, [exported.path, *exported.companions]))}")
    say(f"Next: {command_line('predict', model=exported.path, source='IMAGES')}")
    return exported


def export_file(keys: Mapping[str, Any], converter: Converter | None = None) -> "ExportedFile":
    """`converter` is one that has been started already."""
    config = configure("export", keys, {"model": "a checkpoint, a YOLO .pt, or a name from `detector models`"})
    settings = checked(config, ExportSettings)
    require_known_names(settings)
    settings = replace(settings, model=model_file(settings.model))
    if is_export(settings.model):
        raise InputError(f"{settings.model} is an export already. Give the checkpoint that it came from.")

    needs_converter = choose_format(settings) == "tflite" and not converter
    with quiet(), Converter() if needs_converter else nullcontext(converter) as converter:
        from detector.exporters.run import export_checkpoint
        from detector.models.checkpoint import read_checkpoint

        checkpoint = read_checkpoint(settings.model)
        blueprint = draw_blueprint(settings, checkpoint.card, bool(checkpoint.description.ranges))
        require_parity_effect(_parity_keys(keys), settings, blueprint, bool(checkpoint.description.ranges))
        calibrates = blueprint.precision == "int8" and not checkpoint.description.ranges
        needs_images = calibrates or settings.parity.enabled or settings.sample or settings.thresholds == "auto"
        needs_images |= config["data"] is not None  # so that a wrong one is reported
        images = _images(config, settings.calibration, checkpoint) if needs_images else ExportImages((), ())
        return export_checkpoint(settings, checkpoint, blueprint, images, converter)


def _parity_keys(keys: Mapping[str, Any]) -> list[str]:
    """Those that the user gave, dotted or in a dict."""
    names = (".".join(map(str, path)) for path, _ in leaves(plain(keys)))
    return [name.removeprefix("parity.") for name in names if name.startswith("parity.")]


def _images(config: Config, calibration: Path | None, checkpoint: "Checkpoint") -> ExportImages:
    """Calibration takes the training split and parity the validation split, as far as the data has them."""
    try:
        config = with_saved_data(config, checkpoint)
    except InputError as error:
        if not calibration:
            raise InputError(f"{error} A folder of images will do.") from None
        say("The model's training data is not here, so parity uses the calibration images.")
        config = config | {"data": str(calibration)}
    keys = checked(config, DataKeys)
    try:
        splits = for_model(keys, checkpoint.card, checkpoint.path).splits
    except NoLabelsError:
        paths = [image for path in keys.paths for image in _bare_images(path if path.is_dir() else path.parent)]
        say(f"{keys.as_typed} has no labels of this model's classes, so parity compares detections, not mAP.")
        return ExportImages(_bare_images(calibration) if calibration else paths, paths)
    if splits.get("val") == []:
        say("No image here is new to the model, so parity uses its training images. Its mAP is no measure of accuracy.")
    train, val = (splits.get(name) or next(iter(splits.values())) for name in ("train", "val"))
    held_out = splits.get("val", val if len(splits) == 1 else ())
    return ExportImages(
        _bare_images(calibration) if calibration else [s.path for s in train], [s.path for s in val], val, held_out
    )


def _bare_images(folder: Path) -> list[Path]:
    if not (paths := find_images(folder)):
        raise InputError(f"{folder} holds no images.")
    return paths

"""From export's keys to the file to write. A key that would have no effect on that file is refused."""

from collections.abc import Collection
from dataclasses import replace

from detector.coding import build_coder
from detector.core.card import ModelCard, as_size, round_up
from detector.core.console import command_line, say
from detector.core.errors import InputError, require_choice
from detector.evaluation.metrics import EVALUATION_CONFIDENCE
from detector.exporters.frigate import require_undistorted
from detector.exporters.settings import ExportSettings
from detector.exporters.targets import CHOICES, TARGETS, Blueprint, choose_layout
from detector.quantization.ranges import NARROW_WEIGHT_LEVELS, WEIGHT_LEVELS
from detector.runtime.backends.base import SIZE_MULTIPLE
from detector.runtime.exported import EXPORTED_SUFFIXES

OPSETS = range(11, 21)
INT8_OPSETS = range(13, 21)  # for scales by channel
FORMATS = ("onnx", "tflite")
# What another program makes of one of our files: our keys, and then its command.
EDGETPU = {"target": "frigate", "out": "model.tflite"}, "edgetpu_compiler -s model.tflite"
TENSORRT = {"target": "yolov8", "out": "model.onnx"}, "trtexec --onnx=model.onnx --saveEngine=model.engine --fp16"
OPENVINO = {"target": "yolov8", "out": "model.onnx"}, "ovc model.onnx"
ROUTES = {"edgetpu": EDGETPU, "coral": EDGETPU, "tensorrt": TENSORRT, "engine": TENSORRT, "openvino": OPENVINO}


def require_known_names(settings: ExportSettings) -> None:
    for key, choices, other_key, others in (
        ("format", FORMATS, "target", CHOICES),
        ("target", CHOICES, "format", FORMATS),
    ):
        if (name := getattr(settings, key)) is None:
            continue
        unknown = f"Unknown {key} '{name}'. Choose from: {', '.join(choices)}."
        if route := ROUTES.get(name.lower()):
            ours = command_line("export", model=settings.model, **route[0])
            raise InputError(f"{unknown} These two commands get there:\n  {ours}\n  {route[1]}")
        if name in others:
            raise InputError(f"{unknown} Did you mean {other_key}={name}?")
        require_choice(key, name, choices)


def require_parity_effect(given: Collection[str], settings: ExportSettings, file: Blueprint, has_ranges: bool) -> None:
    """`given` are the keys under `parity.` that the user set."""
    is_int8, has_candidates = file.precision == "int8", file.card.target != "detections"
    conditions = {  # by how a key starts
        "": (settings.parity.enabled, "the check, which is turned off"),
        "int8_": (is_int8, "precision=int8"),
        "float_": (not is_int8, "precision=fp32 or fp16"),
        "fp16_": (file.precision == "fp16" and has_candidates, "precision=fp16, and a target without NMS"),
        "fp32_": (
            has_ranges if is_int8 else file.precision == "fp32" and has_candidates,
            "precision=fp32 and a target without NMS, or a model trained with qat=true",
        ),
        "size_": (settings.image_size is not None, "image_size="),
    }
    for key in sorted({*given} - {"enabled"}):
        for prefix, (applies, condition) in conditions.items():
            if key.startswith(prefix) and not applies:
                raise InputError(f"parity.{key}= would have no effect: it needs {condition}. Leave it out.")


def choose_format(settings: ExportSettings) -> str:
    if settings.format:
        return settings.format
    if settings.out and settings.out.suffix.lower() in EXPORTED_SUFFIXES:
        return settings.out.suffix.lower().lstrip(".")
    return TARGETS[CHOICES[settings.target][0]].formats[0] if settings.target else "onnx"


def draw_blueprint(settings: ExportSettings, card: ModelCard, has_ranges: bool) -> Blueprint:
    """`has_ranges` is true of a checkpoint from quantisation-aware training."""
    file_format, coder = choose_format(settings), build_coder(card)
    precision = settings.precision or ("int8" if file_format == "tflite" else "fp32")
    target = choose_layout(settings.target, file_format, card, coder)
    is_final, is_onnx = target == "detections", file_format == "onnx"
    for_frigate, is_qdq = settings.target == "frigate", is_onnx and precision == "int8"

    calibrates = (
        precision == "int8" and not has_ranges,
        "precision=int8, and a model that was not trained with qat=true",
    )
    conditions = {
        "opset": (is_onnx, "format=onnx"),
        "dynamic": (
            is_onnx and not is_final and not for_frigate,
            "format=onnx, and a target other than detections or frigate",
        ),
        "symmetric": (is_qdq, "format=onnx precision=int8"),
        "input_type": (
            not is_onnx and (precision, target) == ("int8", "raw"),
            "format=tflite precision=int8 target=raw",
        ),
        "confidence": (is_final, "target=detections, or target=frigate format=tflite"),
        "calibration": calibrates,
        "calibration_images": calibrates,
    }
    for key, (applies, condition) in conditions.items():
        if not applies and (value := getattr(settings, key)) is not None and value is not False:
            raise InputError(f"{key}= would have no effect on this file: it needs {condition}. Leave it out.")
    opsets = INT8_OPSETS if precision == "int8" else OPSETS
    if settings.opset not in (None, *opsets):
        raise InputError(
            f"opset={settings.opset} cannot be written. For {precision}, choose from {opsets[0]} to {opsets[-1]}."
        )

    size = round_up(as_size(settings.image_size or card.image_size), SIZE_MULTIPLE)
    if settings.image_size and size != as_size(settings.image_size):
        say(f"image_size is rounded up to {list(size)}: its sides must be multiples of {SIZE_MULTIPLE}.")
    merging = replace(card.merging, max_detections=settings.max_detections or card.merging.max_detections)
    card = replace(
        card, image_size=size, target=target, merging=replace(merging, method="nms") if is_final else merging
    )
    input_type = settings.input_type or ("uint8" if is_final else "int8")
    confidence = EVALUATION_CONFIDENCE if settings.confidence is None else settings.confidence
    levels = NARROW_WEIGHT_LEVELS if is_onnx and not has_ranges else WEIGHT_LEVELS
    symmetric = is_qdq and (settings.symmetric or target in CHOICES["deepstream"])
    blueprint = Blueprint(
        card,
        coder,
        file_format,
        precision,
        input_type,
        confidence,
        settings.opset,
        settings.dynamic,
        levels,
        symmetric,
        for_frigate,
    )
    if for_frigate:
        require_undistorted(blueprint)
    return blueprint

"""--help, which imports nothing heavy. The keys come from the config files, so the two cannot disagree."""

import re

from detector.core.files import CONFIGS

COMMANDS = {
    "train": (
        "Train a detector, or fine-tune one.",
        "head=yolo",
        "data=my-dataset",
        "data=my-dataset weights=yolo11n epochs=20",
        "data=my-dataset head=gridbox backbone=resnet18 'image_size=[544,960]'",
        "resume=runs/train",
        "config=runs/train/config.yaml seed=1",
        "--multirun data=my-dataset head=yolo,gridbox seed=0,1",
    ),
    "compress": (
        "Prune a trained model to a speed or a size, and write its int8 file.",
        "model=runs/train speedup=2",
        "model=runs/train max_mb=1",
        "model=runs/train max_ms=10 epochs=40",
        "resume=runs/compress",
    ),
    "export": (
        "Write an ONNX or TFLite file, and prove that it finds what the checkpoint finds.",
        "model=runs/train/best.ckpt",
        "model=runs/train/best.ckpt format=tflite",
        "model=yolox-nano format=tflite target=detections data=my-photos image_size=320",
    ),
    "predict": (
        "Find objects in images, videos or a camera's stream.",
        "model=yolox-nano source=street.jpg",
        "model=best.ckpt 'source=photos/*.jpg' confidence=0.4 classes=person,car",
        "model=best.ckpt source=unlabelled labels=yolo data=my-dataset",
    ),
    "evaluate": (
        "Measure a model's COCO mAP on a dataset.",
        "model=best-int8.tflite data=my-dataset",
        "model=best.ckpt data=my-dataset split=test tta=true",
    ),
    "check": (
        "Report what a dataset holds, every problem in it and, with a model, its likely label mistakes.",
        "data=my-dataset",
        "data=my-dataset model=runs/train",
    ),
    "benchmark": (
        "Time a model on this machine.",
        "model=best-int8.tflite source=photos",
        "model=best.ckpt format=tflite precision=int8",
        "model=best.ckpt profile=true",
    ),
}

FLAGS = """Flags:
  --cfg job         print the whole config, with the keys of each group, and run nothing
  --config-dir DIR  also look there for config groups, such as experiment/NAME.yaml
  -m, --multirun    run each combination of values, as in key=1,2 or 'key=range(0,5)', and compare the results
"""


def overview() -> str:
    commands = "\n".join(f"  {name:<10} {summary}" for name, (summary, *_) in COMMANDS.items())
    return (
        f"Usage: detector COMMAND [key=value ...]\n\n{commands}\n"
        "  models     List the published detectors that model= and weights= take by name.\n\n"
        "For a command's keys and examples: detector COMMAND --help\nFor a first run: detector train head=yolo"
    )


def command_help(command: str) -> str:
    summary, *examples = COMMANDS[command]
    defaults, _, own_keys = (CONFIGS / f"{command}.yaml").read_text(encoding="utf-8").partition("\n\n")
    groups = [
        f"{group}: {choice}  # one of {', '.join(sorted(file.stem for file in (CONFIGS / group).glob('*.yaml')))}\n"
        for group, choice in re.findall(r"- (\w+): (\w+)", defaults)
    ]
    shared = [
        (CONFIGS / f"{name}.yaml").read_text(encoding="utf-8").partition("\n")[2]
        for name in re.findall(r"common/\w+", defaults)
    ]
    keys = "".join(f"  {line}\n" for line in "".join([*groups, *shared, own_keys]).splitlines())
    shown = "".join(f"  detector {command} {example}\n" for example in examples)
    return (
        f"Usage: detector {command} [key=value ...] [flags]\n\n{summary}\n\nExamples:\n{shown}\n{FLAGS}\n"
        f"Keys, with their defaults (a nested one is section.key=value):\n{keys.rstrip()}"
    )

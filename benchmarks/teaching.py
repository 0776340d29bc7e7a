"""What a teacher adds, and what keep_classes keeps: python benchmarks/teaching.py DATA"""

import shutil
from pathlib import Path

from accuracy import evaluate
from harness import Bench, header, parse_arguments, row


def quarter_labelled(bench: Bench) -> tuple[Path, Path]:
    """Aquarium with every fourth training image, and a folder of the other three quarters without their labels."""
    source, dataset, rest = bench.data / "aquarium", bench.work / "aquarium-quarter", bench.work / "aquarium-rest"
    if not dataset.exists():
        for folder in (dataset / "train" / "images", dataset / "train" / "labels", rest):
            folder.mkdir(parents=True)
        for index, image in enumerate(sorted((source / "train" / "images").iterdir())):
            shutil.copyfile(image, (rest if index % 4 else dataset / "train" / "images") / image.name)
            if index % 4 == 0:
                label = Path("train", "labels", f"{image.stem}.txt")
                shutil.copyfile(source / label, dataset / label)
        (dataset / "valid").symlink_to(source / "valid")
        shutil.copyfile(source / "data.yaml", dataset / "data.yaml")
    return dataset, rest


def teacher(bench: Bench) -> None:
    dataset, rest = quarter_labelled(bench)

    def report(title: str, name: str, *keys: object) -> Path:
        measured, score, model = bench.train(f"quarter-{name}", str(dataset), *keys)
        row(title, f"{score:.3f}", f"{measured.seconds:.0f}")
        return model

    header("A quarter of aquarium's labels", "mAP50-95", "Seconds")
    model = report("The teacher, from `yolo11n`", "teacher", "weights=yolo11n")
    report("The default model", "alone")
    report("With `teacher=`", "taught", f"teacher={model}")
    report("With `teacher=` and `extra_images=`", "extra", f"teacher={model}", f"extra_images={rest}")


def keep_classes(bench: Bench) -> None:
    def coco(name: str, model: Path) -> str:
        return f"{evaluate(bench, f'{name}-coco', model, 'coco-val', 'image_size=320'):.4f}"

    def report(title: str, name: str, keeps: bool) -> None:
        _, score, model = bench.train(name, "cards", "weights=yolov5n", f"keep_classes={keeps}")
        _, parity, file = bench.export(f"{name}.tflite", model)
        row(title, coco(name, model) if keeps else "", f"{score:.3f}", "", "")
        sizes = f"{parity['file']['bytes'] / 1e6:.1f}", f"{parity['file']['latency_ms']:.1f}"
        row("As int8", coco(f"{name}-int8", file) if keeps else "", f"{parity['exported']['map']:.3f}", *sizes)

    header("`yolov5n` at 320 px", "coco-val", "cards", "MB", "ms")
    row("As published", coco("published", bench.yolov5n), "", "", "")
    report("Fine-tuned on cards", "cards-only", keeps=False)
    report("With `keep_classes=true`", "cards-kept", keeps=True)


if __name__ == "__main__":
    PARTS = {"teacher": teacher, "keep_classes": keep_classes}
    bench, chosen = parse_arguments(__doc__, list(PARTS))
    for part in chosen:
        PARTS[part](bench)

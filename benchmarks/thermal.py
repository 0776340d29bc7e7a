"""A thermal copy of bccd against its 8-bit grey copy: python benchmarks/thermal.py DATA

The thermal copy holds `pixel // 2 + 7700` in 16-bit TIFFs, as a radiometric camera's counts would be.
"""

from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from accuracy import evaluate
from harness import Bench, header, parse_arguments, row

COPIES: dict[str, tuple[str, Callable[[np.ndarray], np.ndarray]]] = {
    "grey": (".png", lambda grey: grey),
    "thermal": (".tiff", lambda grey: grey.astype(np.uint16) // 2 + 7700),
}


def write_copy(bench: Bench, kind: str) -> str:
    """The dataset's name in the work folder."""
    suffix, convert = COPIES[kind]
    source, copy = bench.data / "bccd", bench.work / f"bccd-{kind}"
    for file in source.rglob("*.*"):
        target = copy / file.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        if file.suffix == ".jpg":
            cv2.imwrite(str(target.with_suffix(suffix)), convert(cv2.imread(str(file), cv2.IMREAD_GRAYSCALE)))
        else:
            target.write_text(file.read_text().replace(".jpg", suffix))
    return copy.name


def thermal(bench: Bench) -> None:
    header("bccd", "mAP50-95", "Of grey", "int8 TFLite on the files", "Kept")
    copies = replace(bench, data=bench.work)
    scores = {}
    for kind in COPIES:
        dataset = write_copy(bench, kind)
        keys = f"weights={bench.yolov5n}", "epochs=5"
        _, scores[kind], model = copies.train(f"{dataset}-run", dataset, *keys)
        int8 = evaluate(copies, f"{dataset}-int8", copies.export(f"{dataset}.tflite", model)[2], dataset)
        shares = f"{scores[kind] / scores['grey']:.1%}", f"{int8 / scores[kind]:.1%}"
        row(kind, f"{scores[kind]:.3f}", shares[0], f"{int8:.3f}", shares[1])


if __name__ == "__main__":
    thermal(parse_arguments(__doc__, ["thermal"])[0])

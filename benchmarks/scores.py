"""Calibration on the test split, before and after, in float and int8: python benchmarks/scores.py BEST.ckpt ...

Each checkpoint names its own dataset. "Before" is the same checkpoint with its calibration undone.
"""

import io
import sys
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

from harness import header, row

import detector
from detector.models.checkpoint import read_checkpoint, write_checkpoint
from detector.models.score_scaling import with_scaling


def compare(path: Path, work: Path) -> None:
    calibrated, raw = read_checkpoint(path), work / "raw.ckpt"
    undone, data = with_scaling(calibrated, {}), calibrated.description.data["data"]
    write_checkpoint(raw, undone.card, undone.description, undone.network())
    for precision in ("float", "int8"):
        with redirect_stdout(io.StringIO()):
            models = [raw, path]
            if precision == "int8":
                models = [
                    detector.export(model=each, out=work / f"{each.stem}.tflite", parity=False) for each in models
                ]
            before, after = (detector.evaluate(model=each, data=data, split="test", out=work) for each in models)
        row(
            f"{Path(data).name}, {calibrated.card.coder}, {precision}",
            *(f"{each.calibration_error:.3f}" for each in (before, after)),
            *(f"{each.map:.4f}" for each in (before, after)),
        )


if __name__ == "__main__":
    header("Data, head, precision", "Error before", "Error after", "mAP before", "mAP after")
    for argument in sys.argv[1:]:
        with TemporaryDirectory() as folder:
            compare(Path(argument), Path(folder))

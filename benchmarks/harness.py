"""What the benchmarks share: their arguments, timed processes, and results that survive a restart."""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

DETECTOR = (sys.executable, "-m", "detector")


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_mib: float
    last_line: str

    def printed(self, key: str) -> Any:
        return json.loads(self.last_line)[key]


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path

    @property
    def yolov5n(self) -> Path:
        return self.data / "weights" / "yolov5n.pt"

    @property
    def yolo11n(self) -> Path:
        return self.data / "weights" / "yolo11n.pt"

    def measure(self, name: str, *command: object) -> Measured:
        """Run a whole process, unless an earlier run of the benchmark already has. Its output goes to a log."""
        record, log = self.work / f"{name}.json", self.work / f"{name}.log"
        if not record.exists():
            with log.open("w") as output:
                started = time.perf_counter()
                environment = os.environ | {"DETECTOR_WEIGHTS": str(self.data / "weights")}
                process = subprocess.Popen(
                    list(map(str, command)), stdout=output, stderr=subprocess.STDOUT, cwd=self.work, env=environment
                )
                _, status, usage = os.wait4(process.pid, 0)
                seconds = time.perf_counter() - started
            if status:
                sys.exit(f"{name} failed. See {log}")
            lines = [line for line in log.read_text(errors="replace").splitlines() if line.startswith("{")]
            record.write_text(json.dumps(asdict(Measured(seconds, usage.ru_maxrss / 1024, "".join(lines[-1:])))))
        return Measured(**json.loads(record.read_text()))

    def train(self, name: str, dataset: str, *keys: object) -> tuple[Measured, float, Path]:
        """The process, its best mAP50-95 and its checkpoint."""
        folder = self.work / name
        measured = self.measure(name, *DETECTOR, "train", f"data={self.data / dataset}", f"out={folder}", *keys)
        scores = [line.split(",")[-2] for line in (folder / "metrics.csv").read_text().splitlines()[1:]]
        return measured, max(float(score or 0) for score in scores), folder / "best.ckpt"

    def export(self, name: str, model: Path, *keys: object) -> tuple[Measured, dict[str, Any], Path]:
        """The process, its parity report and its file. The name's suffix gives the format."""
        file = self.work / name
        measured = self.measure(name, *DETECTOR, "export", f"model={model}", f"out={file}", *keys)
        return measured, json.loads(file.with_name(f"{name}.parity.json").read_text()), file


def parse_arguments(description: str | None, parts: Sequence[str]) -> tuple[Bench, list[str]]:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, help="holds the datasets that docs/benchmarks.md lists")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="delete it to measure again")
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    return Bench(arguments.data.resolve(), arguments.work.resolve()), arguments.only


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))

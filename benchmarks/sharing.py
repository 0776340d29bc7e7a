"""Two trainings at once on the same cores, against one alone. Run it on a quiet machine, with no OMP_ variables set."""

import subprocess
import tempfile
import time
from pathlib import Path

from harness import DETECTOR, header, parse_arguments, row

ROUNDS = 3
PATIENCE = 300  # seconds


def seconds(count: int, data: Path, work: Path) -> float:
    """Until the last of `count` runs has ended, each of two epochs at 160 px."""
    command = [*DETECTOR, "train", f"data={data}", "image_size=160", "epochs=2"]
    with tempfile.TemporaryDirectory(dir=work) as folder:
        started = time.perf_counter()
        runs = [subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) for _ in range(count)]
        try:
            if any(run.wait(PATIENCE) for run in runs):
                raise SystemExit("A run failed.")
        finally:
            for run in runs:
                run.kill()
        return time.perf_counter() - started


def main() -> None:
    bench, _ = parse_arguments(__doc__, ["sharing"])
    header("One run (s)", "Two at once (s)", "Ratio")
    for _ in range(ROUNDS):
        alone, together = (seconds(count, bench.data / "bccd", bench.work) for count in (1, 2))
        row(f"{alone:.1f}", f"{together:.1f}", f"{together / alone:.2f}")


if __name__ == "__main__":
    main()

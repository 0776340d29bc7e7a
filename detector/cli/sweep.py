"""--multirun: a command run once for each combination of values, and a table of the results."""

import csv
import io
import itertools
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from detector.api.config import Composer
from detector.cli.syntax import alternatives, parse_value
from detector.core.checking import checked
from detector.core.console import say, show_table
from detector.core.errors import INTERRUPTED, DetectorError, InputError
from detector.core.outputs import Outputs
from detector.core.urls import shown

RESULT_FILE = "DETECTOR_SWEEP_RESULT"  # the environment variable that tells a run where to leave its figures
TABLE = "sweep.csv"
MOST_RUNS = 1000


def combinations(command: str, texts: dict[str, str]) -> list[dict[str, str]]:
    composer = Composer(command, parse_value("config_dir", texts.get("config_dir", "null")))
    tried = [alternatives(key, text, composer) for key, text in texts.items()]
    runs = list(itertools.islice(itertools.product(*tried), MOST_RUNS + 1))
    if not 0 < len(runs) <= MOST_RUNS:
        raise InputError(f"A sweep has from 1 to {MOST_RUNS} runs. Give {'fewer' if runs else 'some'} values.")
    return [dict(zip(texts, run, strict=True)) for run in runs]


def sweep(command: str, texts: dict[str, str]) -> None:
    """Each run has a process of its own, so that a crash, a leak or a GPU's state ends with it."""
    out = parse_value("out", texts.get("out", "null"))
    runs = combinations(command, {key: text for key, text in texts.items() if key != "out"})
    swept = [key for key in runs[0] if len({run[key] for run in runs}) > 1]
    if "resume" in texts:
        raise InputError("A sweep starts new runs. Resume each by itself, without --multirun.")
    outputs = Outputs.create(None if out is None else checked(out, Path, "out"), f"{command}-sweep")

    with outputs.reserved(TABLE):
        if any(os.path.lexists(outputs.folder / str(name)) for name in (TABLE, *range(len(runs)))):
            raise InputError(f"{outputs.folder} already holds a sweep. Choose another out=.")
        rows, statuses = [], []
        for number, run in enumerate(runs):
            values = {key: shown(run[key]) for key in swept}
            say(f"\nRun {number} ({number + 1} of {len(runs)}): {' '.join(f'{key}={values[key]}' for key in swept)}")
            folder = {} if command == "benchmark" else {"out": str(outputs.folder.absolute() / str(number))}
            status, figures = _run_in_a_process(command, run | folder)
            outcome = {0: "done", INTERRUPTED: "interrupted"}.get(status, f"failed ({status})")
            rows.append({"run": number} | values | {"status": outcome} | figures)
            statuses.append(status)
            table = _table(rows)
            outputs.write_text(outputs.folder / TABLE, _csv(table))
            if status == INTERRUPTED:
                break

    say("")
    show_table(table[0], table[1:])
    say(f"Wrote {outputs.folder / TABLE}")
    if failed := [str(number) for number, status in enumerate(statuses) if status]:
        error = DetectorError(f"Not every run was finished. See above for the message of run {', '.join(failed)}.")
        error.exit_status = max(*statuses, 1)
        raise error


def leave_figures(command: str, result: Any) -> None:
    """In a run of a sweep, hand its figures to the table."""
    if file := os.environ.get(RESULT_FILE):
        Path(file).write_text(json.dumps(_figures(command, result)))


def _figures(command: str, result: Any) -> dict[str, object]:
    match command:
        case "train" | "evaluate":
            return {"mAP50-95": f"{result.map:.4f}", "mAP50": f"{result.map50:.4f}"}
        case "export":
            return {"file": result.path.name, "MB": f"{result.path.stat().st_size / 1e6:.2f}"}
        case "compress":
            return {"mAP50-95": f"{result.map:.4f}", "MB": f"{result.mb:.2f}", "ms": f"{result.ms:.2f}"}
        case "predict":
            return {"images": result.images, "objects": result.detections}
        case "benchmark":
            return {"ms": f"{result.latency_ms:.2f}", "images/s": f"{result.images_per_second:.1f}"}
        case _:
            return {"images": sum(map(len, result.dataset.splits.values())), "warnings": len(result.warnings)}


def _run_in_a_process(command: str, texts: dict[str, str]) -> tuple[int, dict[str, object]]:
    """The run's exit status and figures. After Ctrl-C or SIGTERM, it is given the time to save its work."""
    words = [sys.executable, "-P", "-m", "detector", command, *(f"{key}={text}" for key, text in texts.items())]
    stopped = []

    def stop(number: int, _: object) -> None:
        stopped.append(number)
        if number == signal.SIGTERM:  # the terminal sends Ctrl-C to the run itself
            process.terminate()

    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "result.json")
        environment = os.environ | {RESULT_FILE: str(file), "PYTHONPATH": os.pathsep.join(sys.path)}
        with subprocess.Popen(words, env=environment) as process:
            handlers = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
            process.wait()
            for number, handler in handlers.items():
                signal.signal(number, handler)
        return INTERRUPTED if stopped else process.returncode, json.loads(file.read_text()) if file.exists() else {}


def _table(rows: list[dict[str, Any]]) -> list[list[str]]:
    header = list(dict.fromkeys(key for row in rows for key in row))
    return [header, *([str(row.get(key, "")) for key in header] for row in rows)]


def _csv(table: list[list[str]]) -> str:
    """A spreadsheet would run a cell that starts like a formula, so an apostrophe marks it as text."""
    text = io.StringIO()
    csv.writer(text).writerows([re.sub(r"^(?=[=+@]|-(?![\d.]+$))", "'", cell) for cell in row] for row in table)
    return text.getvalue()

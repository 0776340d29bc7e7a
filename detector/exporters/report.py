"""The parity report: a short table for the terminal, everything for FILE.parity.json, and what to try next."""

import json
from dataclasses import asdict
from typing import Any

from detector.core.console import command_line, say, show_table
from detector.evaluation.parity import Parity
from detector.exporters.inspection import Contents
from detector.exporters.settings import ExportSettings
from detector.exporters.targets import Blueprint

WORST_LAYERS = 5


def full_report(
    parity: Parity,
    contents: Contents,
    blueprint: Blueprint,
    settings: ExportSettings,
    shares: dict[str, float],
) -> dict[str, Any]:
    return {
        "passed": not parity.failures,
        "failures": parity.failures,
        "model": settings.model.name,
        "format": blueprint.format,
        "precision": blueprint.precision,
        "target": blueprint.target_name,
        "images": parity.images,
        "extra_images": parity.extra_images,
        "map_kept": parity.map_kept,
        "checkpoint": parity.checkpoint and parity.checkpoint.summary(),
        "exported": parity.exported and parity.exported.summary(),
        "agreement": {"share": parity.agreement.share, **asdict(parity.agreement)},
        "candidate_error": parity.candidates and asdict(parity.candidates),
        "lossiest_layers": dict(list(shares.items())[:WORST_LAYERS]),
        "file": {**asdict(contents), "latency_ms": round(parity.latency_ms, 2)},
        "budget": asdict(settings.parity),
    }


def as_json(report: dict[str, Any]) -> bytes:
    return (json.dumps(report, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def is_report(content: bytes) -> bool:
    """Whether a file has the keys and the very layout that we give a report."""
    try:
        report = json.loads(content)
        return [*report][:2] == ["passed", "failures"] and [*report][-1] == "budget" and as_json(report) == content
    except (ValueError, TypeError):
        return False


def show_parity(parity: Parity) -> None:
    extra = f", and on {parity.extra_images} more for enough detections" if parity.extra_images else ""
    say(f"Parity on {parity.images} images{extra}:")
    if parity.checkpoint and parity.exported:
        pairs = {
            "mAP50-95": (parity.checkpoint.map, parity.exported.map),
            "mAP50": (parity.checkpoint.map50, parity.exported.map50),
        }
        rows = [
            (name, f"{before:.4f}", f"{after:.4f}", f"{after / before:.1%}" if before else "–")
            for name, (before, after) in pairs.items()
        ]
        show_table(("", "Checkpoint", "Exported", "Kept"), rows)
    agreement = parity.agreement
    say(f"{agreement.share:.1%} of the detections match, at a mean IoU of {agreement.mean_iou:.3f}.")
    if error := parity.candidates:
        say(f"Candidates differ by up to {error.box_pixels:.2g} px, and {error.score:.1g} in score.")
    if parity.reported is not None:
        say(f"Those figures count boxes of any score. At its confidence= the file reports {parity.reported} of them.")


def explain_failure(parity: Parity, blueprint: Blueprint, settings: ExportSettings, shares: dict[str, float]) -> str:
    lines = [f"The export failed its parity check: {'; '.join(parity.failures)}."]
    if not parity.is_conclusive:
        return lines[0]
    if blueprint.precision == "int8":
        if shares:
            worst = ", ".join(f"{layer} ({share:.0%})" for layer, share in list(shares.items())[:WORST_LAYERS])
            lines.append(f"The layers that lose most, by estimate: {worst}.")
        train = command_line("train", qat="true", weights=settings.model)
        lines.append(f"Try: {train}, and export its best.ckpt. Or export with precision=fp16.")
    elif blueprint.precision == "fp16":
        keys = {"format": blueprint.format, "target": blueprint.target_name, "precision": "fp32"}
        lines.append(f"Try: {command_line('export', model=settings.model, **keys)}")
    else:
        lines.append("Try target=raw or the other format. An fp32 file should not differ, so please report this.")
    return "\n".join(lines)

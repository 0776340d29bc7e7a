"""Where an export goes, settled before any work."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from detector.core.card import METADATA_KEY, parse_card
from detector.core.errors import InputError
from detector.core.outputs import Outputs
from detector.exporters import companions
from detector.exporters.settings import ExportSettings
from detector.exporters.targets import Blueprint
from detector.runtime.exported import open_backend


@contextmanager
def destination(settings: ExportSettings, blueprint: Blueprint) -> Iterator[tuple[Outputs, Path]]:
    """Reserve the file that `out` names, or else a free name in `out`, in the checkpoint's run or in a new folder."""
    out, suffix = settings.out, f".{blueprint.format}"

    def companions_of(path: Path) -> list[Path]:
        return companions.planned(path, blueprint, settings.parity.enabled, settings.sample)

    if out and out.suffix and not out.is_dir():
        if out.suffix.lower() != suffix:
            raise InputError(f"out={out} must end in {suffix}, or be a folder.")
        if out.exists() and out.samefile(settings.model):
            raise InputError(f"out={out} is the model that is being exported. Choose another out=.")
        outputs = Outputs.create(out.parent, "export")
        with outputs.reserved(out.name):
            _adopt_earlier_export(outputs, out)
            outputs.require_replaceable([out, *companions_of(out)])
            yield outputs, out
    else:
        in_a_run = (settings.model.parent / "config.yaml").exists()
        outputs = Outputs.create(out or (settings.model.parent if in_a_run else None), "export")
        stem = settings.model.stem + ("" if blueprint.precision == "fp32" else f"-{blueprint.precision}")
        with outputs.new_file(stem, suffix, companions_of) as path:
            yield outputs, path


def _adopt_earlier_export(outputs: Outputs, path: Path) -> None:
    """An export that was copied here, or that is older than the ledger, is known by its card."""
    if path.is_file() and not outputs.is_ours(path):
        with suppress(InputError):
            card = parse_card(open_backend(path, threads=1).metadata.get(METADATA_KEY, ""), path)
            for file in (path, *companions.unedited(path, card)):
                outputs.adopt(file)

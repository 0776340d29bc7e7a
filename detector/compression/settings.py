"""Compression's keys, typed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from detector.core.card import Count, Positive
from detector.core.errors import InputError

KEYS = "compress.yaml"  # the file that a compression saves them in


@dataclass(frozen=True)
class CompressSettings:
    model: Path
    speedup: Annotated[float, msgspec.Meta(gt=1)] | None
    max_mb: Positive | None
    max_ms: Positive | None
    steps: Annotated[int, msgspec.Meta(ge=1, le=20)] | None
    epochs: Count | None
    qat: bool | Literal["auto"]
    out: Path | None
    resume: Path | None

    def require_consistent(self) -> None:
        if not (self.speedup or self.max_mb or self.max_ms):
            raise InputError("compress needs a budget: speedup=2, max_mb=1 or max_ms=10. See: detector compress --help")
        if self.steps and self.epochs and self.steps > self.epochs:
            raise InputError(f"Each step recovers for at least an epoch, so steps={self.steps} needs as many epochs=.")

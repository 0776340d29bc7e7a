"""What is wrong or worth saying about a dataset, gathered so that one run can report all of it."""

from collections import defaultdict
from dataclasses import dataclass, field

from detector.core.errors import InputError

ERRORS_SHOWN = 5
EXAMPLES_SHOWN = 2


class NoLabelsError(InputError):
    """A folder holds images, but no labels for them."""


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)  # each would train a wrong model
    warnings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # cases, by kind
    notes: list[str] = field(default_factory=list)  # choices made for the user

    def warn(self, kind: str, case: object) -> None:
        self.warnings[kind].append(str(case))

    def summary(self) -> list[str]:
        """A line for each note and for each kind of warning."""
        lines = list(self.notes)
        for kind, cases in self.warnings.items():
            more = "; ..." if len(cases) > EXAMPLES_SHOWN else ""
            lines.append(f"{kind} ({len(cases):,}): {'; '.join(cases[:EXAMPLES_SHOWN])}{more}")
        return lines

    def raise_errors(self) -> None:
        if not self.errors:
            return
        lines = self.errors[:ERRORS_SHOWN]
        if unshown := len(self.errors) - len(lines):
            lines.append(f"... and {unshown:,} more. `detector check` lists them all.")
        raise InputError("\n".join(lines))

"""What is wrong or worth saying about a dataset, gathered so that one run can report all of it."""

from collections import defaultdict
from dataclasses import dataclass, field

from detector.core.errors import InputError

ERRORS_SHOWN = 5
EXAMPLES_SHOWN = 2
UNREADABLE = "Images that cannot be read, left out"
FEWEST_FOR_MOST = 3  # one or two cases are slips, however small the dataset


class NoLabelsError(InputError):
    """A folder holds images, but no labels for them."""


def is_most(count: int, total: int) -> bool:
    return count >= FEWEST_FOR_MOST and 2 * count > total


@dataclass
class Findings:
    errors: list[str] = field(default_factory=list)  # each would train a wrong model
    warnings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # cases, by kind
    notes: list[str] = field(default_factory=list)  # choices made for the user
    accepts_doubts: bool = False
    skips_unreadable: bool = False

    def warn(self, kind: str, case: object) -> None:
        self.warnings[kind].append(str(case))

    def doubt(self, problem: str, remedy: str, may_be_right: bool = False) -> None:
        """Labels that look misread. With `may_be_right`, the message also says how to take them as they are."""
        if self.accepts_doubts:
            self.notes.append(f"Accepted: {problem}")
        else:
            way_on = " To go on as they were read, set doubtful_labels=accept." if may_be_right else ""
            self.errors.append(f"{problem} {remedy}{way_on}")

    def unreadable_image(self, problem: str) -> None:
        if self.skips_unreadable:
            self.warn(UNREADABLE, problem)
        else:
            self.errors.append(f"{problem} To leave out such images, set unreadable_images=skip.")

    def count(self, kind: str) -> int:
        return len(self.warnings.get(kind, ()))

    def doubt_if_most(self, kind: str, total: int, remedy: str) -> None:
        """A repair that most of a dataset needs is a misreading."""
        if is_most(self.count(kind), total):
            problem = f"{kind}: {self.count(kind):,} of {total:,}, such as {self.warnings[kind][0]}."
            self.doubt(problem, remedy, may_be_right=True)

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

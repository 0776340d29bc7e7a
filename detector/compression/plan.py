"""Where a compression must get to, and in how many steps. A budget that cannot be met is refused here."""

import math
from dataclasses import dataclass

import numpy as np

from detector.compression.costs import Cost
from detector.compression.settings import CompressSettings
from detector.core.console import command_line
from detector.core.errors import InputError

STEP_RATIO = 1.7  # a step makes the model faster or smaller by at most this, unless there would be too many
MOST_STEPS = 4
EARLY_SHARE = 0.15  # of the epochs, for the steps before the last
SPARE = Cost(ms=0.04, mb=0.005)  # timings vary, and so does a file's size with its ranges
# Deep layers hold most of the weights and take little of the time, so a speed-up alone might leave the file large.
SIZE_POWER = 4 / 3


@dataclass(frozen=True)
class Plan:
    """Costs are shares of the source's, which is timed again beside each file."""

    source: Cost
    limit: np.ndarray  # of the latency and the size
    steps: int
    epochs: int

    def saving(self, step: int, shares: np.ndarray) -> np.ndarray:
        """The milliseconds and megabytes that a file of these shares must still lose. Each step takes off as much."""
        aim = (self.limit * np.subtract(1, SPARE)) ** min(1, step / self.steps)
        return np.maximum(shares - aim, 0) * self.source

    def is_met_by(self, shares: np.ndarray, with_room: bool = False) -> bool:
        return bool((shares <= self.limit * np.subtract(1, np.multiply(SPARE, with_room / 2))).all())

    def epochs_of(self, step: int) -> int:
        """A step past the last only mends a near miss."""
        early = max(1, round(EARLY_SHARE * self.epochs / max(1, self.steps - 1)))
        return max(1, self.epochs - early * (self.steps - 1)) if step == self.steps else early


def plan_for(settings: CompressSettings, source: Cost, least: Cost, epochs: int) -> Plan:
    """`least` is the cost with as few channels as pruning ever leaves."""
    fastest, smallest = np.divide(least, source) / np.subtract(1, SPARE)
    surely = min(1, fastest * (1 + 2 * SPARE.ms))  # the next command will time the files anew
    if settings.speedup and 1 / settings.speedup < fastest:
        raise _unreachable(settings, "speedup", math.floor(10 / surely) / 10)
    if settings.max_ms and settings.max_ms < min(1, fastest) * source.ms:
        raise _unreachable(settings, "max_ms", _rounded_up(surely * source.ms))
    if settings.max_mb and settings.max_mb < min(1, smallest) * source.mb:
        raise _unreachable(settings, "max_mb", _rounded_up(min(1, smallest) * source.mb))

    limit = np.divide([settings.max_ms or math.inf, settings.max_mb or math.inf], source)
    if settings.speedup:
        limit = np.minimum(limit, [1 / settings.speedup, max(settings.speedup**-SIZE_POWER, smallest)])
    if (limit >= 1).all():
        raise InputError(
            f"{settings.model} is within that budget already: its int8 file takes {source.mb:.2f} MB, and "
            f"{source.ms:.2f} ms on this machine. Write it with: "
            + command_line("export", model=settings.model, format="tflite")
        )
    steps = min(MOST_STEPS, epochs, math.ceil(math.log(1 / limit.min(), STEP_RATIO)))
    return Plan(source, limit, settings.steps or steps, epochs)


def _unreachable(settings: CompressSettings, key: str, nearest: float) -> InputError:
    remedy = "a smaller backbone" if key == "max_mb" else "a smaller image_size or backbone"
    return InputError(
        f"{key}={getattr(settings, key):g} cannot be met by pruning {settings.model}"
        f"{'' if key == 'max_mb' else ' on this machine'}. The nearest that can is {key}={nearest:g}, with nearly "
        f"every channel gone and much of the accuracy too. To go further, train with {remedy} first."
    )


def _rounded_up(value: float) -> float:
    """To two significant digits."""
    unit = 10.0 ** (math.floor(math.log10(value)) - 1)
    return float(f"{math.ceil(value / unit) * unit:.2g}")

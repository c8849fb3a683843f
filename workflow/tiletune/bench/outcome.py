"""What became of one candidate on one case."""

import math
import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from tiletune.core.status import Status
from tiletune.ops.cases import Trial


@dataclass
class Outcome:
    status: Status
    detail: str = ""
    cause: str = ""  # the part of `detail` that other kernels may share, if it is not all of it
    kernel: str = ""  # the name of the launcher that ran, which a dispatcher may have chosen
    samples_us: list[float] = field(default_factory=list)
    drifts: list[float] = field(default_factory=list)  # how slow the device was in each sample's turn
    sensors: dict[str, float] = field(default_factory=dict)  # as read after the last sample
    trial: Trial | None = None  # on which it failed
    cost_s: float = 0  # the time that the screen took over it
    missed_tolerance: bool = False  # only the baseline is timed all the same

    @property
    def time_us(self) -> float | None:
        if self.status is not Status.OK or not self.samples_us:
            return None
        drifts = self.drifts or [1] * len(self.samples_us)
        return statistics.median(sample / drift for sample, drift in zip(self.samples_us, drifts, strict=True))

    @property
    def noise(self) -> float | None:
        """The median's relative standard error, from the median absolute deviation, which outliers do not sway."""
        if self.time_us is None or len(self.samples_us) < 3:
            return None
        median = statistics.median(self.samples_us)
        deviation = statistics.median(abs(sample - median) for sample in self.samples_us)
        return 1.858 * deviation / math.sqrt(len(self.samples_us)) / median


def note_drifts(outcomes: Iterable[Outcome]) -> None:
    """For candidates that were timed in turns.

    If the clocks drop halfway, one candidate's plain median lies before the drop and another's after it.
    """
    timed = [outcome for outcome in outcomes if outcome.time_us]
    if len(timed) < 2:
        return
    levels = [statistics.geometric_mean(turn) for turn in zip(*(each.samples_us for each in timed), strict=True)]
    usual = statistics.median(levels)
    for outcome in timed:
        outcome.drifts = [level / usual for level in levels]

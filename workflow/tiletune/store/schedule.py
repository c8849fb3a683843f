"""A time budget, and how much of it each stage may take."""

import math
import time

from tiletune.system.records import Record

OUT_OF_TIME = "the time budget ran out"
FINALIST_COST = 4  # to compile it alone, against an instance in a batch
HURRIED_SHARE = 0.5  # of the time that a problem's finalists are expected to take

_BATCH_SHARE, _SMALLEST_BATCH = 0.3, 3  # the share of the time that is left which one batch should take
_SCREEN_LAG, _LONGEST_SCREEN_LAG_S = 0.15, 25  # the share of the search by which compiling must end before screening


class Schedule(Record, frozen=True, kw_only=True):
    """In seconds. All but the first are forecasts, from the pace of an earlier run."""

    seconds: float
    ending_s: float  # kept for all that follows the screen
    finish_s: float  # of that, for the merge and the report
    instance_s: float  # for one instance, with all compilers and GPUs at work
    finalist_s: float  # for one compiler to build one finalist
    problem_s: float = 0  # to build and compare one problem's finalists
    margin_s: float = 0  # of finish_s, beyond the forecast


class Clock:
    """One job's view of the budget. Without a schedule, no time ever runs out."""

    def __init__(self, schedule: Schedule | None = None, used_s: float = 0) -> None:
        self.schedule, self._origin = schedule, time.monotonic() - used_s

    @property
    def used_s(self) -> float:
        return time.monotonic() - self._origin

    @property
    def left_to_compile(self) -> float:
        if self.schedule is None:
            return math.inf
        search_s = self.schedule.seconds - self.schedule.ending_s
        return self.left_to_screen - min(_LONGEST_SCREEN_LAG_S, _SCREEN_LAG * search_s)

    def batch_size(self, most: int) -> int:
        """A compiler that is stopped loses its whole batch, so batches shrink as the end comes nearer."""
        if self.schedule is None:
            return most
        fitting = _BATCH_SHARE * self.left_to_compile * FINALIST_COST / self.schedule.finalist_s
        return min(most, max(_SMALLEST_BATCH, int(fitting)))

    @property
    def left_to_screen(self) -> float:
        return self.schedule.seconds - self.schedule.ending_s - self.used_s if self.schedule else math.inf

    @property
    def left_to_compare(self) -> float:
        return self.schedule.seconds - self.schedule.finish_s - self.used_s if self.schedule else math.inf

    @property
    def left_for_new_rows(self) -> float:
        """A problem that has no row is worth the risk of ending a little late."""
        return self.left_to_compare + self.schedule.margin_s if self.schedule else math.inf


UNLIMITED = Clock()

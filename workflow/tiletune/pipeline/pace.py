"""The pace of the last run, and the schedule that a time budget gets from it."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tiletune.core.status import Stage
from tiletune.library.logic import Logic, Purpose
from tiletune.store.run import Run
from tiletune.store.schedule import FINALIST_COST, HURRIED_SHARE, Schedule
from tiletune.store.summaries import PastRun, Spent, past_runs
from tiletune.targets import Target

_LEAST_TO_LEARN_FROM = 20  # instances
_RUNS_TO_LOOK_AT = 10
_MOST_FOR_THE_ENDING, _MOST_FOR_A_HURRIED_ENDING = 0.4, 0.6  # of a time budget
_CHALLENGED_ROWS = 1 / 3  # the share of the rows that a final comparison is expected to time again
_FINISH_MARGIN = 1.5  # nothing can hurry the merge and the report


class Pace(NamedTuple):
    """In seconds."""

    origin: str
    start: float
    sample: float  # for an instance
    compile: float  # for an instance, on one core
    screen: float  # for an instance, on one device
    final: float  # for a problem
    finish: float  # the merge and the report

    def sweep(self, instances: int, compilers: int, gpus: int, slow_compiles: Sequence[float] = ()) -> float:
        """`slow_compiles` has the seconds of each instance whose back end does not compile at the usual pace."""
        compiling = ((instances - len(slow_compiles)) * self.compile + sum(slow_compiles)) / compilers
        # Without a GPU, the screen takes its turns on the cores.
        screening = instances * self.screen / (gpus or compilers)
        return instances * self.sample + (max(compiling, screening) if gpus else compiling + screening)

    def ending(self, problems: float) -> float:
        return problems * self.final + self.finish


# docs/benchmarks.md has these runs. The GPU's start includes the harness.
_ON_A_GPU = Pace("an H100 on the suite", 15, 0.01, 0.7, 0.035, 1.1, 8)
_IN_THE_EMULATOR = Pace("the emulator on its default shapes", 8, 0.1, 0.5, 0.15, 2, 8)


def pace_of(target: Target) -> Pace:
    for past in itertools.islice(past_runs(target.name), _RUNS_TO_LOOK_AT):
        if min(past.compiled, past.timed) >= _LEAST_TO_LEARN_FROM:
            return _pace_in(past)
    return _IN_THE_EMULATOR if target.emulated else _ON_A_GPU


def schedule_of(run: Run, incumbents: Logic, compilers: int, gpus: int) -> Schedule | None:
    if (seconds := run.settings.seconds) is None:
        return None
    pace = pace_of(run.target)
    compared = sum(_CHALLENGED_ROWS if problem in incumbents.rows else 1 for problem in run.problems)
    is_covered = any(row.purpose is Purpose.COVERING for row in incumbents.rows.values())
    covering = 0 if is_covered or not run.settings.wants_covering else run.settings.library.covering_kernels / 2
    # The fallback kernels are built and probed as well, which takes about as long as the finish.
    ending_s = max(
        min(pace.ending(compared + covering) + pace.finish, _MOST_FOR_THE_ENDING * seconds),
        min(pace.ending(HURRIED_SHARE * compared) + pace.finish, _MOST_FOR_A_HURRIED_ENDING * seconds),
    )
    finish_s = min(_FINISH_MARGIN * pace.finish, ending_s / 2)
    return Schedule(
        seconds=seconds,
        ending_s=ending_s,
        finish_s=finish_s,
        instance_s=pace.sweep(1, compilers, gpus),
        finalist_s=FINALIST_COST * pace.compile,
        problem_s=pace.final,
        margin_s=max(0, finish_s - pace.finish),
    )


def _pace_in(past: PastRun) -> Pace:
    def spent(stage: Stage) -> Spent:
        return past.time.stages.get(stage, Spent())

    def seconds(*stages: Stage) -> float:
        return sum(spent(stage).seconds for stage in stages)

    def work_seconds(stage: Stage) -> float:
        """Without the time that its jobs took to start, which would make a run with small rounds look slow."""
        start_s = spent(Stage.CODEGEN).job_seconds / max(1, spent(Stage.CODEGEN).jobs)  # which do little else
        return max(spent(stage).job_seconds - spent(stage).jobs * start_s, spent(stage).job_seconds / 2)

    compared = sum(not problem.measured_in for problem in past.problems)
    return Pace(
        origin=f"the run {past.run}",
        start=seconds(Stage.VALIDATE, Stage.ENUMERATE, Stage.ALLOCATE),
        sample=seconds(Stage.SAMPLE) / past.sampled,
        compile=work_seconds(Stage.COMPILE) / past.compiled,
        screen=work_seconds(Stage.SCREEN) / past.timed,
        final=seconds(Stage.FINALISTS, Stage.FINAL) / max(1, compared),
        finish=seconds(Stage.MERGE, Stage.REPORT),
    )

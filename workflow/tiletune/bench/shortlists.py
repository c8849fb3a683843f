"""Chooses the kernels for each problem's final comparison, and the rows that need none."""

import heapq
from collections.abc import Mapping

from tiletune.build.shippable import shippable
from tiletune.config.policy import RankBy
from tiletune.core.problem import Instance, Problem
from tiletune.core.status import Stage
from tiletune.library.logic import Logic, Purpose, Row
from tiletune.store.history import History
from tiletune.store.manifests import Need, Shortlist
from tiletune.store.results import Result
from tiletune.store.run import Run
from tiletune.store.validity import valid_results

_SCREEN_ERROR = 0.05  # a kernel that is slower than the incumbent by more in the screen does not challenge it


def shortlists(run: Run, history: History, incumbents: Logic) -> list[Shortlist]:
    """`history` includes this run's screens. Each list has the incumbent first, and then the fastest."""
    barred, lists, incumbents = history.barred(), [], incumbents.without_breakpoints(but=run.calls)
    doubtful = {problem for problem, row in incumbents.rows.items() if _is_in_doubt(run, row, barred)}
    for problem in dict.fromkeys([*run.problems, *(each for each in incumbents.rows if each in doubtful)]):
        row, times = incumbents.rows.get(problem), fastest(run, history, problem)
        listed = [row.kernel, *row.challengers, *times] if row else times
        kernels = [kernel for kernel in dict.fromkeys(listed) if kernel.name not in barred]
        need = Need.NEW if row is None else Need.REQUIRED if problem in doubtful else Need.CHALLENGED
        # A run that is repeated compares its own rows again, as it did the first time.
        if row and need is Need.CHALLENGED and row.run != run.name and run.settings.merge.prune_loss is None:
            beaten = [kernel for kernel in kernels[1:] if has_lost(run, row, kernel)]
            most = _challenging_ratio(run) * (_screen_time(run, history, row) or float("inf"))
            if all(kernel in beaten or times[kernel] > most for kernel in kernels[1:]):
                need, kernels = Need.SETTLED, [row.kernel, *beaten]
        lists.append(Shortlist(problem, kernels, need))
    return lists


def by_urgency(run: Run, needs: Mapping[Problem, Need]) -> list[Problem]:
    """By need, and then by call-weighted time."""
    calls = {} if run.has_equal_calls else run.calls

    def urgency(problem: Problem) -> tuple[int, float]:
        seconds = calls.get(problem, 0) * run.ops[problem.op].floor_seconds(problem, run.target)
        return list(Need).index(needs[problem]), -seconds

    return sorted(needs, key=urgency)


def fastest(run: Run, history: History, problem: Problem) -> dict[Instance, float]:
    """The screen's best, in order, with their times as they are ranked."""
    ranked = []
    for kernels, times in history.sound_times(problem.key):
        if run.policy.rank_by is not RankBy.DEVICE:
            times = {place: time * run.weight(kernels.instance(place), problem) for place, time in times.items()}
        best = heapq.nsmallest(run.policy.finalists, times, key=lambda place: (times[place], kernels.names[place]))
        ranked += [(times[place], kernels.instance(place)) for place in best]
    ranked.sort()
    # Where two ops compete, the best of each takes part, so that the report can compare them.
    best_of_op = {instance.op: (time, instance) for time, instance in reversed(ranked)}
    return {instance: time for time, instance in (*ranked[: run.policy.finalists], *best_of_op.values())}


def _challenging_ratio(run: Run) -> float:
    """Of the incumbent's time in the screen. A time budget leaves out the challengers that are unlikely to win."""
    return 1 + _SCREEN_ERROR if run.settings.seconds is None else 1 - run.settings.merge.min_gain


def _is_in_doubt(run: Run, row: Row, barred: set[str]) -> bool:
    """A row whose kernel has changed, failed, left the store or been challenged must earn its place again.

    So must a breakpoint or a covering row whose problem has become one of the run's.
    """
    kernel, build = row.kernel, run.build_of(row.kernel)
    has_run = row.build == build and shippable(run, kernel).is_whole() and run.store.has_results(build, kernel.name)
    is_promoted = row.purpose is not Purpose.WORKLOAD and row.problem in run.calls
    return bool(row.challengers) or is_promoted or kernel.name in barred or not has_run


def _screen_time(run: Run, history: History, row: Row) -> float | None:
    table = history.table(row.kernel.variant, row.kernel.family)
    time = table.times.get(row.problem.key, {}).get(table.kernels.places.get(row.kernel.name, -1))
    return time and time * run.weight(row.kernel, row.problem)


def has_lost(run: Run, row: Row, kernel: Instance) -> bool:
    """Whether it failed to beat the incumbent when they last met. After a rollback, one that won challenges again."""
    theirs, ours = _final_results(run, row, kernel), _final_results(run, row, row.kernel)
    last = next((name for name in reversed(theirs) if name in ours), None)
    if last is None:
        return False
    challenger, holder = theirs[last], ours[last]
    margin = max(run.settings.merge.min_gain, 2 * ((challenger.noise or 0) + (holder.noise or 0)))
    ratio = run.weight(kernel, row.problem) / run.weight(row.kernel, row.problem)
    return not challenger.time_us or ratio * challenger.time_us >= (holder.time_us or 0) * (1 - margin)


def _final_results(run: Run, row: Row, kernel: Instance) -> dict[str, Result]:
    """The last of each earlier run on the row's problem and device, by the run's name."""
    finals = (result for result in valid_results(run, kernel) if result.stage is Stage.FINAL)
    alike = (result for result in finals if (result.problem, result.device) == (row.problem, row.device))
    return {result.run: result for result in alike if result.run != run.name}

"""What each pool may still gain on each of its problems, by all that has been measured."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from tiletune.config.policy import RankBy
from tiletune.core.problem import Instance, Pick, Problem
from tiletune.search.candidates import Candidates, Measured
from tiletune.search.gain import (
    Search,
    Stake,
    gain_rate,
    has_gain_left,
    results_lacking,
    rooflines_within_reach,
    standings,
    usual_lag,
)
from tiletune.search.grid import Numbers, Rows
from tiletune.store.history import History
from tiletune.store.run import Run


class Prospect:
    """One pool at the start of a round."""

    def __init__(self, run: Run, candidates: Candidates, history: History, sampled: Sequence[Instance]) -> None:
        self._run, self.candidates, self.pool = run, candidates, candidates.pool
        self.measured, self.taken = Measured(self.pool, history), self.pool.rows_among(sampled)
        self.free = candidates.new.copy()
        self.free[self.taken] = False
        self.cost_s = history.table(self.pool.variant, self.pool.family.name).cost_s
        self.has_weight = bool(self.pool.weight and run.settings.weights[self.pool.variant.op])

    def ranked_times(self, problem: Problem) -> tuple[Rows, Numbers]:
        """The rows with a result, and their times as they are ranked. One that was of no use has NaN."""
        run, pool = self._run, self.pool
        rows, times_us = self.measured.on(problem)
        if run.policy.rank_by is RankBy.COMPUTE_UNIT and len(rows):
            times_us *= pool.family.tiling(pool.points_at(rows), run.target, pool.variant).busy_share(problem)
        return rows, times_us


class Prospects:
    def __init__(self, run: Run, candidates: list[Candidates], history: History, sampled: Sequence[Instance]) -> None:
        self._run = run
        self.pools = [Prospect(run, each, history, sampled) for each in candidates]
        self._stakes = _stakes(run, history, self.pools)
        self._searches = {
            each: [(self._stakes[problem], each.ranked_times(problem)[1]) for problem in each.candidates.problems]
            for each in self.pools
        }

    def rates(self, prospect: Prospect) -> Numbers:
        """What one more instance should gain on each of the pool's problems."""
        searches, lag = self._searches[prospect], self._lag_of(prospect)
        is_served = [bool(scale.lowest_cost) for scale in prospect.candidates.candidacy.scales]
        rates = [gain_rate(times, stake) for stake, times in searches]
        return np.where(is_served, standings(searches, lag) * rates, 0)

    def _lag_of(self, prospect: Prospect) -> float:
        """A pool that has no time yet is taken to lag as its family does on other types and ops."""
        if (own := usual_lag(self._searches[prospect])) is not None:
            return own
        alike = (each for each in self.pools if each.pool.family.name == prospect.pool.family.name)
        return statistics.median([lag for each in alike if (lag := usual_lag(self._searches[each])) is not None] or [0])

    def rates_per_second(self) -> Numbers:
        """For each pool. One whose cost is not known yet is taken to cost what the others do."""
        usual_s = statistics.median([each.cost_s for each in self.pools if each.cost_s] or [1])
        return np.array([self.rates(each).sum() / (each.cost_s or usual_s) * each.free.any() for each in self.pools])

    def still_allowed(self, op: str) -> float:
        """Instances, by the op's `max_instances`."""
        taken = sum(len(each.taken) for each in self.pools if each.pool.variant.op == op)
        return self._run.settings.max_instances.get(op, math.inf) - taken

    def have_gain_left(self) -> bool:
        return has_gain_left(self._open_searches())

    def owed(self, awaited: Sequence[Pick], room: int) -> dict[Prospect, Counter[Problem]]:
        """The turns that finish the problems for which the search still goes on, each in the pool that leads on it.

        A lone problem's claim is too small to get them. There are none until all fit in the room, since the search is
        far from its end before that.
        """
        coming = Counter(key for pick in awaited for key in pick.problems)
        owed: dict[Prospect, Counter[Problem]] = defaultdict(Counter)
        standing = {each: standings(self._searches[each], self._lag_of(each)) for each in self.pools}
        for problem, lacking in zip(self._stakes, results_lacking(self._open_searches()), strict=True):
            claims = {each: standing[each][column] for each, column in self._serving[problem]}
            if claims and lacking > coming[problem.key]:
                owed[max(claims, key=claims.__getitem__)][problem] = lacking - coming[problem.key]
        return owed if sum(turns.total() for turns in owed.values()) <= room else {}

    def _open_searches(self) -> list[Search]:
        return [
            (stake, [self._searches[each][column][1] for each, column in self._serving[problem]])
            for problem, stake in self._stakes.items()
        ]

    @cached_property
    def _serving(self) -> dict[Problem, list[tuple[Prospect, int]]]:
        """The pools that can still try instances for each problem, with its column in them."""
        with_room = [each for each in self.pools if each.free.any() and self.still_allowed(each.pool.variant.op) > 0]
        with_weight, serving = [each for each in with_room if each.has_weight], defaultdict(list)
        for each in with_weight or with_room:  # one without a weight only gets what the others cannot use
            for column, scale in enumerate(each.candidates.candidacy.scales):
                if scale.lowest_cost:
                    serving[each.candidates.problems[column]].append((each, column))
        return serving


def _stakes(run: Run, history: History, pools: list[Prospect]) -> dict[Problem, Stake]:
    seconds = workload_seconds(run, history)
    weights = dict.fromkeys(seconds, 1.0) if run.has_equal_calls else seconds
    whole, rooflines_us, stakes = sum(weights.values()), _rooflines_us(run, history), {}
    for problem, weight in weights.items():
        if run.policy.rank_by is RankBy.DEVICE:
            limits = history.fastest_us(problem.key), rooflines_us[problem], history.vendor_us.get(problem.key)
            stakes[problem] = Stake(weight / whole, *limits)
        else:  # neither the roofline nor the vendor's time compares with a time for each compute unit
            times = (each.ranked_times(problem)[1] for each in pools if problem in each.candidates.problems)
            stakes[problem] = Stake(
                weight / whole, min((time for each in times for time in each if time > 0), default=None)
            )
    return stakes


def _rooflines_us(run: Run, history: History) -> dict[Problem, float]:
    at_peak_us = [1e6 * np.array(run.ops[each.op].seconds_at_peak(each, run.target)) for each in run.problems]
    known_us = ((history.fastest_us(each.key), history.vendor_us.get(each.key)) for each in run.problems)
    fastest_us = [min(filter(None, times), default=np.inf) for times in known_us]
    rooflines = rooflines_within_reach(np.reshape(at_peak_us, (-1, 2)), np.array(fastest_us))
    return dict(zip(run.problems, rooflines.tolist(), strict=True))


def workload_seconds(run: Run, history: History) -> dict[Problem, float]:
    """The time of each problem's calls. One without a time is taken to lie as far above its roofline as the others."""
    fastest = {problem: time / 1e6 for problem in run.problems if (time := history.fastest_us(problem.key))}
    rooflines = {problem: run.ops[problem.op].floor_seconds(problem, run.target) for problem in run.problems}
    excess = statistics.median([time / rooflines[problem] for problem, time in fastest.items()] or [1])
    return {problem: calls * fastest.get(problem, excess * rooflines[problem]) for problem, calls in run.calls.items()}

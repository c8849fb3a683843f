"""The sample stage: each round's instances, from the pools' shares and all that has been measured."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from tiletune.config.settings import SearchMethod
from tiletune.core.problem import Pick, Problem
from tiletune.core.shards import in_turns
from tiletune.search.batch import Task, choose_batch, favourites_by
from tiletune.search.candidates import Candidates
from tiletune.search.gain import blended
from tiletune.search.grid import Grid, Mask, Numbers, Rows
from tiletune.search.model import Evidence
from tiletune.search.prospects import Prospect, Prospects
from tiletune.search.shares import round_shares
from tiletune.search.warm import WarmStart
from tiletune.space.pool import Pool
from tiletune.space.workload import estimated_seconds
from tiletune.store.history import History
from tiletune.store.manifests import Allocation, Sample
from tiletune.store.run import Run

_ENOUGH_OF_ITS_OWN = 96  # measurements, beyond which a problem has little to learn from others
_MOST_TASKS = 64
_STEPS_PER_DOUBLING = 8  # of m


def sample_round(
    run: Run,
    index: int,
    candidates: list[Candidates],
    allocation: Allocation,
    history: History,
    earlier: list[Sample],
    elsewhere: Sequence[History] = (),
    count: int | None = None,
) -> Sample:
    """`history` includes the screens of the earlier rounds, and `earlier` holds their samples.

    `count` is how many instances a time budget has room for.
    """
    settings, search = run.settings, run.settings.search
    if settings.instances is not None:
        return Sample(index, [_repeated(run, pick) for pick in settings.instances[index :: settings.rounds]])
    sampled = [pick for sample in earlier for pick in sample.picks]
    prospects = Prospects(run, candidates, history, [pick.instance for pick in sampled])
    is_guided = search.method is SearchMethod.GUIDED
    if count is not None and is_guided and not prospects.have_gain_left():
        return Sample(index, [], has_nothing_to_gain=True)
    picks, owed = [], {each: Counter[Problem]() for each in prospects.pools}
    if count is not None and search.follows_gain and (screened := history.names()):
        owed |= prospects.owed([pick for pick in sampled if pick.instance.name not in screened], count)
    shares = round_shares(run, allocation, index, prospects, count, [turns.total() for turns in owed.values()])
    for number, (prospect, share) in enumerate(zip(prospects.pools, shares, strict=True)):
        if not share:
            continue
        pool, rng = prospect.pool, np.random.default_rng([run.seed, index, number])
        grid, tried = Grid(list(pool.axes.values()), pool.ranks), [*prospect.measured.tried, *prospect.taken]
        turns = _turns(run, prospect.candidates.problems)
        if search.follows_gain and len(prospect.measured.tried):
            turns = blended(turns, prospects.rates(prospect), search.floor)
        tasks = _tasks(run, prospect, grid, turns, owed[prospect], [history, *elsewhere], rng) if is_guided else []
        chosen = choose_batch(grid, tasks, prospect.free, tried, share, search.explore, rng)
        problems = prospect.candidates.problems_to_time(np.array([row for row, _ in chosen], dtype=np.intp))
        picks += [Pick(pool.instance(row), keys, why) for (row, why), keys in zip(chosen, problems, strict=True)]
    return Sample(index, picks)


def _tasks(
    run: Run,
    prospect: Prospect,
    grid: Grid,
    turns: Numbers,
    owed: Counter[Problem],
    histories: list[History],
    rng: np.random.Generator,
) -> list[Task]:
    candidates, warm_start = prospect.candidates, cache(lambda: WarmStart(prospect.pool, grid, histories, rng))

    def guesses(column: int, results: int) -> list[Numbers]:
        estimated = [1 / candidates.estimates(column)] if run.policy.skip_ratio else []
        return estimated + (warm_start().guesses(candidates.problems[column]) if results < _ENOUGH_OF_ITS_OWN else [])

    order = prospect.pool.plainest_first
    tasks, drawn = [], rng.permutation(len(turns))
    drawn = drawn[np.argsort(np.arange(1, len(drawn) + 1) / turns[drawn], kind="stable")]
    columns = sorted(drawn.tolist(), key=lambda column: candidates.problems[column] not in owed)
    # Each model takes a moment, so of very many problems, a round serves some and the next round others.
    for column in columns[:_MOST_TASKS]:
        problem, estimates = candidates.problems[column], candidates.estimates(column)
        rows, speeds = _speeds(prospect, problem, candidates.wanted(column, estimates))
        evidence, guess = Evidence(grid.levels[rows], speeds), partial(guesses, column, len(rows))
        suited = candidates.suited(column, estimates)
        favourites = favourites_by(estimates, order[suited[order]]) if run.policy.skip_ratio else []
        if favourites and len(rows) < _ENOUGH_OF_ITS_OWN:
            favourites = in_turns([favourites, _favourites_below(run, prospect.pool, problem)])
        tasks.append(Task(str(problem), suited, evidence, rows, guess, turns[column], favourites, owed[problem]))
    return tasks


def _favourites_below(run: Run, pool: Pool, point: Problem) -> list[int]:
    """A range's other values of m need tiles that none of its points does. Covering rows can then bring those in."""
    steps = (step for each in run.settings.ranges for step in each.steps_below(point, _STEPS_PER_DOUBLING))
    estimates = (pool.estimates(run.target, step)[pool.plainest_first] for step in dict.fromkeys(steps))
    return [int(pool.plainest_first[each.argmin()]) for each in estimates if np.isfinite(each).any()]


def _speeds(prospect: Prospect, problem: Problem, wanted: Mask) -> tuple[Rows, Numbers]:
    """One that has failed, or has declined as a spilling one does, has none. That steers the search from its like."""
    rows, times_us = prospect.ranked_times(problem)
    is_timed, is_useless = times_us > 0, prospect.measured.failed.copy()
    is_useless[rows[~is_timed]] = True
    useless = np.flatnonzero(is_useless & wanted)
    return np.concatenate([rows[is_timed], useless]), np.concatenate([1 / times_us[is_timed], np.zeros(len(useless))])


def _turns(run: Run, problems: list[Problem]) -> Numbers:
    """Equal calls mean a list of shapes that all matter. Otherwise turns follow time, as the budget does."""
    if len({run.calls[problem] for problem in problems}) == 1:
        return np.ones(len(problems))
    seconds = np.array([estimated_seconds(problem, run.calls[problem], run.ops, run.target) for problem in problems])
    return blended(np.ones(len(problems)), seconds, run.settings.search.floor)


def _repeated(run: Run, pick: Pick) -> Pick:
    """An instance from another run's manifest, on the problems that it had there, or else on all that it can run."""
    problems = [problem for problem in run.problems if problem.variant == run.ops.served(pick.instance)]
    same = [problem.key for problem in problems if problem.key in pick.problems]
    supported = (each.key for each in problems if run.ops.expected_to_support(pick.instance, run.target, each))
    return replace(pick, problems=same or list(supported))

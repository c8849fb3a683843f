"""The moving budget against fixed weights, on recorded spaces: python benchmarks/moving_budget.py TABLE...

Each table stands for an op with one problem. A scenario deals the default op weights out to them at random, and draws
their shares of the workload's time. An instance costs a second to compile, and the 32 launches that were recorded.

The search's course on each table is replayed once for each seed. Both methods then take their instances from the same
courses, so they differ only in how they split the rounds. The tables have no roofline and no vendor's time.

The last column shows what a better estimate could bring. There, the same rule is told how far each op is from its best.
"""

import json
import statistics
import sys
from pathlib import Path

import numpy as np

from tiletune.config.layers import default_settings
from tiletune.formats.axes_table import read_axes_table
from tiletune.search.allocate import split
from tiletune.search.gain import Stake, below_floors, best_of, gain_rate, moved
from tiletune.search.grid import Grid
from tiletune.search.replay import replay
from tiletune.system.paths import WORKFLOW

BUDGET, ROUNDS, COURSE, COURSE_ROUNDS = 840, 12, 480, 30
COMPILE_S, LAUNCHES = 1, 32
SEEDS, SCENARIOS = range(30, 50), range(2000, 2800)  # lower ones have served to choose the constants of search/gain.py
SEARCH = default_settings().search
WEIGHTS = list(json.loads((WORKFLOW / "config/op_weights.json").read_text())["weights"].values())


def courses_of(path, seeds):
    """The times that the search finds, in order, over the table's best. And what each has cost."""
    table = read_axes_table(Path(path), timed=True)
    grid, times = Grid.of_columns(table.axes.values()), np.array(table.times_ms, dtype=float)
    for seed in seeds:
        rows = [row for row, _ in replay(grid, table.times_ms.__getitem__, COURSE, seed, COURSE_ROUNDS, SEARCH.explore)]
        yield times[rows] / best_of(times), COMPILE_S + LAUNCHES * np.nan_to_num(times[rows]) / 1e3


def known_gain_rate(times, stake):
    """As `gain_rate`, but trying as many again is taken to bring all that the table still holds."""
    return stake.weight * (1 - 1 / stake.best) / len(times)


def tune(courses, weights, calls, rate):
    """The seconds spent, and the workload's time over the best possible, after each round. No rate fixes the shares."""
    tried, curve = np.zeros(len(courses), dtype=int), []
    for index in range(ROUNDS):
        shares = weights
        if rate and index:
            seen = [(times[:count], costs[:count]) for (times, costs), count in zip(courses, tried, strict=True)]
            bests = np.array([best_of(times) for times, _ in seen])
            stakes = map(Stake, calls * bests / (calls @ bests), bests)
            rates = [rate(times, stake) / costs.mean() for (times, costs), stake in zip(seen, stakes, strict=True)]
            shares = moved(weights, np.array(rates), SEARCH.least_share)
        is_owed = below_floors(weights, tried, BUDGET // ROUNDS, SEARCH.least_share if rate else 1)
        tried += split(BUDGET // ROUNDS, shares.tolist(), (COURSE - tried).tolist(), is_owed.tolist())
        seen = [(times[:count], costs[:count]) for (times, costs), count in zip(courses, tried, strict=True)]
        curve.append((sum(costs.sum() for _, costs in seen), calls @ [best_of(times) for times, _ in seen]))
    return np.array(curve)


def scenario(tables, number, spread):
    """Each method's curve. The ops' shares of the time are log-normal."""
    rng = np.random.default_rng(number)
    courses = [each[rng.integers(len(each))] for each in tables]
    weights, calls = rng.permutation(WEIGHTS)[: len(tables)], rng.lognormal(0, spread, len(tables))
    return [tune(courses, weights, calls / calls.sum(), rate) for rate in (None, gain_rate, known_gain_rate)]


def time_to_match(fixed, moving):
    """As a share of the fixed weights' time. It is infinite if the moving budget never gets there."""
    reached = moving[moving[:, 1] <= fixed[-1, 1], 0]
    return reached[0] / fixed[-1, 0] if len(reached) else np.inf


def time_to_match_between_rounds(fixed, moving):
    """Between two rounds, a mean curve is taken to be straight."""
    return np.interp(-fixed[-1, 1], -moving[:, 1], moving[:, 0], right=np.inf) / fixed[-1, 0]


def report(tables, scenarios):
    print(
        "spread,time to match in the mean curves,median of scenarios,never matched,fixed over best,moving over best,"
        "time to match in the mean curves with known gains"
    )
    for spread in (0, 1, 2):
        curves = np.array([scenario(tables, number, spread) for number in scenarios])
        shares, (fixed, moving, knowing) = [time_to_match(*each[:2]) for each in curves], curves.mean(axis=0)
        in_the_mean, if_known = (time_to_match_between_rounds(fixed, each) for each in (moving, knowing))
        figures = in_the_mean, statistics.median(shares), np.isinf(shares).mean(), fixed[-1, 1], moving[-1, 1]
        print(spread, *(f"{figure:.3f}" for figure in (*figures, if_known)), sep=",")


if __name__ == "__main__":
    report([list(courses_of(path, SEEDS)) for path in sys.argv[1:]], SCENARIOS)

"""Finds screened kernels that win no tuned problem, but suit many shapes that the winners do not.

Each gets a made-up problem on which it should be far ahead. The final comparison treats that like any other, so a
covering kernel ships only once it has verified, won and passed its stress test.
"""

import itertools
import math
import random
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from tiletune.bench.cost_fit import Array, Times
from tiletune.bench.shortlists import has_lost
from tiletune.core.problem import FULL_ALIGNMENT, Instance, Problem
from tiletune.core.ranges import ProblemRange, with_m
from tiletune.library.logic import Logic, Purpose, Row
from tiletune.store.manifests import CostFit, Need, Shortlist
from tiletune.store.run import Run

_SHAPES = 160  # around the tuned problems, and half as many again inside the ranges of m
_SMALLER, _LARGER = 4, 2  # how far they reach beyond the tuned sizes
_LEAST_TIMES = 3  # of a kernel, to trust its costs
_MOST_FOR_A_PROBLEM = 5  # covering kernels, since few tuned problems span few shapes
_LEAST_GAIN = 0.001  # in the mean over all shapes
_LEAST_LEAD = 0.03  # on a covering problem


def covering_shortlists(
    run: Run, fit: CostFit, times: Times, leaders: Collection[Instance], incumbents: Logic
) -> list[Shortlist]:
    """For one variant. `leaders` are the kernels that the library has or is about to get."""
    held = [row for row in incumbents.rows_of(fit.variant) if row.purpose is Purpose.COVERING]
    counts = Counter(itertools.chain.from_iterable(times.values()))
    least_times = _LEAST_TIMES if len(times) > 2 * _LEAST_TIMES else 1  # few problems share hardly any kernel
    trusted = (kernel for kernel, count in counts.items() if count >= least_times and kernel.name in fit.factors)
    kernels = sorted({*trusted, *leaders, *(row.kernel for row in held)})
    room = min(run.settings.library.covering_kernels, _MOST_FOR_A_PROBLEM * len(times)) - len(held)
    drawn = _drawn_shapes(run, sorted(times), incumbents) if room > 0 else []
    shapes = [*(row.problem for row in held), *drawn]
    costs = _log_costs(run, fit, kernels, shapes)

    lists = [_challenge(run, row, kernels, costs[:, place]) for place, row in enumerate(held)]
    costs, is_leader = costs[:, len(held) :], np.array([kernel in leaders for kernel in kernels])
    for kernel, shape, rival in itertools.islice(_by_gain(costs, is_leader), max(room, 0)):
        second = next(place for place in np.argsort(costs[:, shape], kind="stable") if place != kernel)
        entrants = dict.fromkeys(kernels[place] for place in (kernel, rival, second))
        lists.append(Shortlist(drawn[shape], list(entrants), Need.COVERING))
    return [shortlist for shortlist in lists if len(shortlist.kernels) > 1]


def _by_gain(costs: Array, is_leader: np.ndarray) -> Iterator[tuple[int, int, int]]:
    """Greedily, the places of a kernel, of the shape on which it leads most, and of the best kernel there so far."""
    is_taken, is_free = is_leader.copy(), np.ones(costs.shape[1], bool)
    while is_taken.any() and is_free.any():
        least = costs[is_taken].min(axis=0)
        leads = np.maximum(np.where(np.isfinite(least), least, -np.finfo(float).max) - costs, 0).round(6)
        kernel = int(leads.mean(axis=1).argmax())
        shape = int((leads[kernel] * is_free).argmax())
        if leads[kernel].mean() < _LEAST_GAIN or leads[kernel, shape] * is_free[shape] < _LEAST_LEAD:
            return
        yield kernel, shape, int(np.where(is_taken, costs[:, shape], np.inf).argmin())
        is_taken[kernel], is_free[shape] = True, False


def _challenge(run: Run, row: Row, kernels: list[Instance], costs: Array) -> Shortlist:
    """Later runs screen kernels that may suit a covering problem better."""
    ahead = np.flatnonzero(costs < costs[kernels.index(row.kernel)] - _LEAST_LEAD)
    best = (kernels[place] for place in sorted(ahead, key=lambda place: costs[place])[:2])
    return Shortlist(row.problem, [row.kernel, *(it for it in best if not has_lost(run, row, it))], Need.CHALLENGED)


def _drawn_shapes(run: Run, tuned: list[Problem], incumbents: Logic) -> list[Problem]:
    """Log-uniform, and none costlier than the costliest tuned problem. Each day draws the same from the same."""
    rng, op = random.Random(0), run.ops[tuned[0].op]
    sizes = np.array([problem.sizes.padded[:3] for problem in tuned], float)
    bounds = list(zip(np.maximum(1, sizes.min(axis=0) / _SMALLER), sizes.max(axis=0) * _LARGER, strict=True))
    most_flops, most_bytes = max(map(op.flops, tuned)), max(map(op.least_bytes, tuned))

    def draw(least: float, most: float, step: int) -> int:
        return step * math.ceil(least * math.pow(most / least, rng.random()) / step)

    def around(problem: Problem) -> Problem:
        steps = (1 if problem.layout[0] == "r" else 16, 64, 128)  # as in models, and aligned in every type
        drawn = [draw(*each, step) for each, step in zip(bounds, steps, strict=True)]
        return replace(problem, sizes=op.sizes([*drawn, *problem.sizes.padded[3:]]))

    def inside(m_range: ProblemRange) -> Problem:
        return with_m(m_range.problem, min(draw(m_range.least_m, m_range.most_m, 1), m_range.most_m))

    def is_fit(problem: Problem) -> bool:
        is_small = op.flops(problem) <= most_flops and op.least_bytes(problem) <= most_bytes
        is_new = problem not in run.calls and problem not in incumbents.rows
        return is_small and is_new and not op.flaw(problem) and op.alignment(problem) == FULL_ALIGNMENT

    shapes = list(itertools.islice(filter(is_fit, map(around, rng.choices(tuned, k=4 * _SHAPES))), _SHAPES))
    if ranges := [each for each in run.settings.ranges if each.problem.variant == tuned[0].variant]:
        shapes += filter(is_fit, map(inside, rng.choices(ranges, k=_SHAPES // 2)))
    return list(dict.fromkeys(shapes))


def _log_costs(run: Run, fit: CostFit, kernels: list[Instance], shapes: Sequence[Problem]) -> Array:
    """For each kernel and shape. It is infinite where the kernel does not support the shape."""
    known = {kernel: fit.factors[kernel.name] for kernel in kernels if kernel.name in fit.factors}
    tilings = Logic(run.target, ops=run.ops, cost_factors=known).tilings(kernels)
    sizes = np.array([shape.sizes.padded[:4] for shape in shapes], float).reshape(-1, 4).T
    costs = np.log([tilings[kernel].cost_of(*sizes) for kernel in kernels])
    for variant, name in sorted({(kernel.variant, kernel.family) for kernel in kernels}):
        family = run.ops[variant.op].families[name]
        places = [place for place, it in enumerate(kernels) if (it.variant, it.family) == (variant, name)]
        values = [family.with_defaults(kernels[place].parameters) for place in places]
        points = SimpleNamespace(**{axis.name: np.array([each[axis.name] for each in values]) for axis in family.axes})
        for column, shape in enumerate(shapes):
            costs[places, column] += np.where(np.isfinite(family.estimate(points, run.target, shape)), 0, np.inf)
    return np.asarray(costs)

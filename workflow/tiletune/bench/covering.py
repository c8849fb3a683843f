"""Finds screened kernels that win no tuned problem, but suit many shapes that the winners do not.

Each gets a made-up problem on which it should be far ahead. The final comparison treats that like any other, so a
covering kernel ships only once it has verified, won and passed its stress test.
"""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from tiletune.bench.cost_fit import Array, Mask, Times
from tiletune.bench.covering_shapes import shapes_around, shapes_inside
from tiletune.bench.shortlists import has_lost
from tiletune.core.problem import Instance, Problem
from tiletune.library.logic import Logic, Purpose, Row
from tiletune.store.manifests import CostFit, Need, Shortlist
from tiletune.store.run import Run

_LEAST_TIMES = 3  # of a kernel, to trust its costs
_MOST_FOR_A_PROBLEM = 8  # covering kernels, since few tuned problems span few shapes
_LEAD_POWER = 1.5  # so that a wide gap on few shapes counts for more than a narrow one on many
_RIVALS_IN_A_RANGE = 4
_LEAD_TO_CHALLENGE = 0.03  # over a covering row's kernel


class _Least(NamedTuple):
    """What a kernel must bring."""

    gain: float  # in the mean over all shapes
    lead: float  # on its covering problem


_AROUND = _Least(gain=0.0002, lead=0.03)
_IN_A_RANGE = _Least(gain=0, lead=0.01)  # every m counts, and the fit understates what a narrower tile saves


def covering_shortlists(
    run: Run, fit: CostFit, times: Times, leaders: Collection[Instance], incumbents: Logic
) -> list[Shortlist]:
    """For one variant. `leaders` are the kernels that the library has or is about to get."""
    held = [row for row in incumbents.rows_of(fit.variant) if row.purpose is Purpose.COVERING]
    counts = Counter(itertools.chain.from_iterable(times.values()))
    least_times = _LEAST_TIMES if len(times) > 2 * _LEAST_TIMES else 1  # few problems share hardly any kernel
    trusted = (kernel for kernel, count in counts.items() if count >= least_times and kernel.name in fit.factors)
    kernels = sorted({*trusted, *leaders, *(row.kernel for row in held)})
    costs = _log_costs(run, fit, kernels, [row.problem for row in held])
    lists = [_challenge(run, row, kernels, costs[:, place]) for place, row in enumerate(held)]
    is_taken = np.array([kernel in leaders for kernel in kernels])

    def choose(shapes: list[Problem], most: int, least: _Least) -> list[Shortlist]:
        found = _by_gain(_log_costs(run, fit, kernels, shapes), is_taken, least)
        return [
            Shortlist(shapes[shape], [kernels[kernel], kernels[rival]], Need.COVERING)
            for kernel, shape, rival in itertools.islice(found, most)
        ]

    most = run.settings.library.covering_kernels
    ranges = [each for each in run.settings.ranges if each.problem.variant == fit.variant]
    held_inside = sum(any(each.holds(row.problem) for each in ranges) for row in held)
    inside, around = [], []
    if (room := most * len(ranges) - held_inside) > 0:
        inside = choose(shapes_inside(run, ranges, incumbents), room, _IN_A_RANGE)
    if (room := min(most, _MOST_FOR_A_PROBLEM * len(times)) - (len(held) - held_inside)) > 0:
        around = choose(shapes_around(run, sorted(times), incumbents), room, _AROUND)
    lists += [*_with_rivals(run, fit, inside, list(itertools.compress(kernels, is_taken))), *around]
    return [shortlist for shortlist in lists if len(shortlist.kernels) > 1]


def _by_gain(costs: Array, is_taken: Mask, needed: _Least) -> Iterator[tuple[int, int, int]]:
    """Greedily, the places of a kernel, of the shape on which it leads most, and of the best kernel there so far.

    It marks each such kernel in `is_taken`.
    """
    is_free = np.ones(costs.shape[1], bool)
    while is_taken.any() and is_free.any():
        least = costs[is_taken].min(axis=0)
        leads = np.maximum(np.where(np.isfinite(least), least, -np.finfo(float).max) - costs, 0).round(6)
        gains = (leads**_LEAD_POWER).mean(axis=1) * ((leads * is_free).max(axis=1) >= needed.lead)
        kernel = int(gains.argmax())
        if gains[kernel] <= needed.gain:
            return
        shape = int((leads[kernel] * is_free).argmax())
        rival = int(np.where(is_taken, costs[:, shape], np.inf).argmin())
        is_taken[kernel], is_free[shape] = True, False
        yield kernel, shape, rival


def _with_rivals(run: Run, fit: CostFit, lists: list[Shortlist], taken: list[Instance]) -> Iterator[Shortlist]:
    """A row in a range serves the values of m below it, so it must also beat the kernels that were chosen after it."""
    costs = _log_costs(run, fit, taken, [shortlist.problem for shortlist in lists])
    for shortlist, own in zip(lists, costs.T, strict=True):
        best = (taken[place] for place in np.argsort(own, kind="stable") if np.isfinite(own[place]))
        kernels = list(dict.fromkeys([shortlist.kernels[0], *best]))
        yield Shortlist(shortlist.problem, kernels[: 1 + _RIVALS_IN_A_RANGE], Need.COVERING)


def _challenge(run: Run, row: Row, kernels: list[Instance], costs: Array) -> Shortlist:
    """Later runs screen kernels that may suit a covering problem better."""
    ahead = np.flatnonzero(costs < costs[kernels.index(row.kernel)] - _LEAD_TO_CHALLENGE)
    best = (kernels[place] for place in sorted(ahead, key=lambda place: costs[place])[:2])
    return Shortlist(row.problem, [row.kernel, *(it for it in best if not has_lost(run, row, it))], Need.CHALLENGED)


def _log_costs(run: Run, fit: CostFit, kernels: list[Instance], shapes: Sequence[Problem]) -> Array:
    """For each kernel and shape. It is infinite where the kernel does not support the shape."""
    if not shapes:
        return np.zeros((len(kernels), 0))
    known = {kernel: fit.factors[kernel.name] for kernel in kernels if kernel.name in fit.factors}
    tilings = Logic(run.target, ops=run.ops, cost_factors=known).tilings(kernels)
    sizes = np.array([shape.sizes.padded[:4] for shape in shapes], float).T
    costs = np.log([tilings[kernel].cost_of(*sizes) for kernel in kernels])
    for variant, name in sorted({(kernel.variant, kernel.family) for kernel in kernels}):
        family = run.ops[variant.op].families[name]
        places = [place for place, it in enumerate(kernels) if (it.variant, it.family) == (variant, name)]
        values = [family.with_defaults(kernels[place].parameters) for place in places]
        points = SimpleNamespace(**{axis.name: np.array([each[axis.name] for each in values]) for axis in family.axes})
        for column, shape in enumerate(shapes):
            costs[places, column] += np.where(np.isfinite(family.estimate(points, run.target, shape)), 0, np.inf)
    return np.asarray(costs)

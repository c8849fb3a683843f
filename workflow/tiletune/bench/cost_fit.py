"""Fits the dispatcher's cost model to the screen's times, and judges the fit on shapes that it has not seen."""

import heapq
import statistics
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields

import numpy as np
from numpy.typing import NDArray

from tiletune.core.problem import FULL_ALIGNMENT, Instance, Problem, Variant
from tiletune.core.ranges import series_of
from tiletune.ops import Registry
from tiletune.ops.tiling import NEUTRAL, CostFactors, Tiling, soft_maximum
from tiletune.store.history import History
from tiletune.store.manifests import CostFit
from tiletune.targets import Target

Array = NDArray[np.float64]
Mask = NDArray[np.bool_]
Times = Mapping[Problem, Mapping[Instance, float]]

_LEAST_PROBLEMS, _LEAST_KERNELS = 8, 12  # the second on each problem
_MOST_PROBLEMS, _MOST_KERNELS = 128, 400
_FOLDS = 4
# How firmly a family's factors are held at a common scale, and a kernel's at its family's. A kernel has few times.
_FAMILY_RIDGE, _KERNEL_RIDGE = 0.03, 0.7
_OUTLIER = 0.05  # a family's fit gives less weight to errors above this
_STEPS = 5
_FACTORS = len(CostFactors())


def screened_times(history: History, variant: Variant) -> Times:
    """The fastest on each problem. The model knows nothing of narrow loads, so those problems are left out."""
    keys = sorted(
        key for key, it in history.problems.items() if (it.variant, it.alignment) == (variant, FULL_ALIGNMENT)
    )
    times, instances = {}, dict[str, Instance]()
    for key in keys[:: max(1, -(-len(keys) // _MOST_PROBLEMS))]:
        found = [(time, kernels, place) for kernels, each in history.sound_times(key) for place, time in each.items()]
        fastest = {}
        for time, kernels, place in heapq.nsmallest(_MOST_KERNELS, found, key=lambda it: (it[0], it[1].names[it[2]])):
            if (name := kernels.names[place]) not in instances:
                instances[name] = kernels.instance(place)
            fastest[instances[name]] = time
        times[history.problems[key]] = fastest
    return times


def times_to_fit(variant: Variant, screened: Mapping[Variant, Times]) -> Times:
    """One with too few problems adds those of the best-known variant whose operands have the same sizes."""
    own = _well_known(screened[variant])
    alike = (_well_known(times) for other, times in screened.items() if _kind_of(other) == _kind_of(variant))
    most = max(alike, key=len)
    return {**own, **most} if 0 < len(own) < _LEAST_PROBLEMS <= len(most) else own


def _well_known(times: Times) -> Times:
    return {problem: each for problem, each in sorted(times.items()) if len(each) >= _LEAST_KERNELS}


def _kind_of(variant: Variant) -> tuple[object, ...]:
    return variant.op, variant.dtype.bits, variant.types.b_dtype.bits, variant.types.scales


def fit_costs(ops: Registry, target: Target, variant: Variant, times: Times) -> CostFit | None:
    """None if there are too few times, or if the op's kernels have no cost model."""
    times = _well_known(times)
    if len(times) < _LEAST_PROBLEMS:
        return None
    tilings = {kernel: ops.tiling_of(kernel, target) for kernel in sorted(set[Instance]().union(*times.values()))}
    if NEUTRAL in tilings.values():
        return None
    table = _Table(times, tilings)
    fitted, unfitted = list[float](), list[float]()
    for held_out in _folds(list(times)):
        is_seen = ~np.isin(table.problems, held_out)
        fitted += table.efficiencies(table.predicted(table.log_factors(is_seen)), is_seen)
        unfitted += table.efficiencies(table.unfitted, is_seen)
    if not fitted:
        return None
    factors = dict(zip(tilings, np.exp(table.log_factors(np.ones(len(table.times), bool))), strict=True))
    return CostFit(
        variant=variant,
        problems=len(times),
        times=len(table.times),
        efficiency=round(statistics.fmean(fitted), 4),
        unfitted_efficiency=round(statistics.fmean(unfitted), 4),
        factors={it.name: CostFactors.rounded(row) for it, row in factors.items() if ops.served(it) == variant},
    )


def _folds(problems: list[Problem]) -> list[list[int]]:
    """Another m of the same weight is hardly a new shape, so whole weights are held out where there are enough."""
    by_series = defaultdict(list)
    for place, problem in enumerate(problems):
        by_series[series_of(problem)].append(place)
    groups = list(by_series.values()) if len(by_series) >= _FOLDS else [[place] for place in range(len(problems))]
    return [[place for group in groups[fold::_FOLDS] for place in group] for fold in range(_FOLDS)]


class _Table:
    """A row for each time. Problems and kernels are known by their places."""

    def __init__(self, times: Times, tilings: Mapping[Instance, Tiling]) -> None:
        places = {kernel: place for place, kernel in enumerate(tilings)}
        self.times = np.array([time for each in times.values() for time in each.values()])
        self.problems = np.repeat(np.arange(len(times)), [len(each) for each in times.values()])
        self._kernels = np.array([places[kernel] for each in times.values() for kernel in each])
        self._families = np.array([kernel.family for kernel in tilings])
        columns = {it.name: np.array([getattr(each, it.name) for each in tilings.values()]) for it in fields(Tiling)}
        stacked = Tiling(**{name: column[self._kernels] for name, column in columns.items()})
        sizes = np.array([problem.sizes.padded[:4] for problem in times], float)[self.problems].T
        self._terms, self.unfitted = np.stack(stacked.terms(*sizes), axis=1), stacked.unfitted_cost(*sizes)
        # A dispatcher has to rank the kernels that are nearly the fastest, so their times count most.
        self._weights = np.array([min(each.values()) for each in times.values()])[self.problems] / self.times

    def predicted(self, log_factors: Array) -> Array:
        return _cost_and_slopes(self._terms, log_factors[self._kernels])[0]

    def log_factors(self, is_seen: Mask) -> Array:
        """For each kernel. They start as its family's, and Gauss-Newton steps then fit them to its own times."""
        start = np.zeros((len(self._families), _FACTORS))
        scale = float(np.median(np.log(self.times / self.predicted(start))[is_seen]))
        for family in np.unique(self._families):
            is_own = self._families == family
            start[is_own] = self._of_family(is_seen & is_own[self._kernels], scale)
        moved, weights = np.zeros_like(start), self._weights * is_seen
        for _ in range(_STEPS):
            costs, slopes = _cost_and_slopes(self._terms, (start + moved)[self._kernels])
            slopes, errors = slopes * weights[:, None], np.log(self.times / costs) * weights
            normal = np.tile(_KERNEL_RIDGE**2 * np.eye(_FACTORS), (len(start), 1, 1))
            pull = -(_KERNEL_RIDGE**2) * moved
            np.add.at(normal, self._kernels, slopes[:, :, None] * slopes[:, None, :])
            np.add.at(pull, self._kernels, slopes * errors[:, None])
            moved += np.linalg.solve(normal, pull[:, :, None])[:, :, 0]
        return start + moved

    def efficiencies(self, costs: Array, is_seen: Mask) -> list[float]:
        """On each unseen problem: the fastest time over that of the lowest cost, among kernels that were seen."""
        is_choice = ~is_seen & np.isin(self._kernels, self._kernels[is_seen])
        masks = (is_choice & (self.problems == problem) for problem in np.unique(self.problems[is_choice]))
        return [float(self.times[mask].min() / self.times[mask][costs[mask].argmin()]) for mask in masks]

    def _of_family(self, mask: Mask, scale: float) -> Array:
        from scipy.optimize import least_squares

        terms, times, weights = self._terms[mask], self.times[mask], self._weights[mask]

        def errors(log_factors: Array) -> Array:
            costs, _ = _cost_and_slopes(terms, log_factors)
            return np.concatenate([weights * np.log(costs / times), _FAMILY_RIDGE * (log_factors - scale)])

        def slopes(log_factors: Array) -> Array:
            of_times = weights[:, None] * _cost_and_slopes(terms, log_factors)[1]
            return np.concatenate([of_times, _FAMILY_RIDGE * np.eye(_FACTORS)])

        return np.asarray(least_squares(errors, np.full(_FACTORS, scale), slopes, loss="soft_l1", f_scale=_OUTLIER).x)


def _cost_and_slopes(terms: Array, log_factors: Array) -> tuple[Array, Array]:
    """As `Tiling.cost_of`. The slopes are those of the cost's logarithm, by each of `log_factors`."""
    parts = terms * np.exp(log_factors)
    main_loop = soft_maximum(parts[:, 0], parts[:, 1])
    costs = main_loop + parts[:, 2:].sum(axis=1)
    parts[:, :2] *= (parts[:, :2] / main_loop[:, None]) ** 3
    return costs, parts / costs[:, None]

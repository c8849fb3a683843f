"""A Gaussian process that predicts how near an instance comes to the best speed on one problem."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy  # loads its parts on first use, and a first round needs none

from tiletune.search.grid import Grid, Mask, Numbers, Rows

_MOST_OBSERVATIONS = 256  # the cost grows with their cube
_NOISE = 0.02
_USUAL_WEIGHT, _WEIGHT_SPREAD = 0.2, 1.0  # a log-normal prior on how much each axis distance matters
_GUESS_SLOPE, _SLOPE_VARIANCE = 0.5, 0.25  # a guess is trusted by half, until measurements say more or less


@dataclass(frozen=True)
class Evidence:
    """Measured instances, by their levels, and their speeds. That of a failure is zero."""

    levels: Rows
    speeds: Numbers

    def __len__(self) -> int:
        return len(self.speeds)


def _standardised(numbers: Numbers) -> Numbers:
    return np.asarray((numbers - numbers.mean()) / (numbers.std() or 1))


class Model:
    """`guesses` holds a column for each outside opinion of the evidence's instances, in standard deviations."""

    def __init__(self, grid: Grid, evidence: Evidence, guesses: Numbers, rng: np.random.Generator) -> None:
        kept = _most_telling(evidence.speeds, rng)
        self._grid, self._levels, self._guesses = grid, evidence.levels[kept], guesses[kept]
        self._centre = self._guesses.mean(axis=0)
        self._guesses = self._guesses - self._centre
        targets = _standardised(evidence.speeds[kept]) - _trend(self._guesses)
        apart = np.array([table[np.ix_(*[self._levels[:, axis]] * 2)] for axis, table in grid.axis_distances])
        apart = apart.reshape(len(grid.axis_distances), len(kept), len(kept))
        fixed = _SLOPE_VARIANCE * self._guesses @ self._guesses.T + _NOISE * np.eye(len(kept))
        fitted = slice(None, None, 2 if len(kept) > _MOST_OBSERVATIONS // 2 else 1)
        self._weights = _likeliest_weights(apart[:, fitted, fitted], fixed[fitted, fitted], targets[fitted])
        self._factor = np.linalg.cholesky(np.exp(-np.tensordot(self._weights, apart, 1)) + fixed)
        self._coefficients = scipy.linalg.cho_solve((self._factor, True), targets).astype(np.float32)

    def means(self, rows: Rows, guesses: Numbers) -> Numbers:
        return self._means(self._with_evidence(rows, guesses), guesses)

    def best_first(self, rows: Rows, guesses: Numbers, free: Mask, ucb_weights: Iterator[float]) -> Iterator[int]:
        """Candidates by their mean plus `next(ucb_weights)` standard deviations. `free` may change between them.

        Each pick is about to be measured, so it leaves those like it less to reveal.
        """
        covariance = self._with_evidence(rows, guesses)
        means, guesses = self._means(covariance, guesses), guesses - self._centre
        explained = scipy.linalg.solve_triangular(
            self._factor.astype(np.float32), covariance.T, lower=True, check_finite=False
        )
        variances = 1 + _SLOPE_VARIANCE * (guesses**2).sum(axis=1) - (explained**2).sum(axis=0)
        pending = np.zeros((0, len(rows)), dtype=np.float32)
        while free[rows].any():
            deviations = np.sqrt(np.maximum(variances, 0))
            place = int(np.where(free[rows], means + next(ucb_weights) * deviations, -np.inf).argmax())
            yield int(rows[place])
            shared = self._covariance(rows, guesses, self._grid.levels[rows[[place]]], guesses[[place]])[:, 0]
            shared -= explained[:, place] @ explained + pending[:, place] @ pending
            pending = np.vstack([pending, shared / np.float32(np.sqrt(deviations[place] ** 2 + _NOISE))])
            variances -= pending[-1] ** 2

    def _means(self, covariance: Numbers, guesses: Numbers) -> Numbers:
        return np.asarray(covariance @ self._coefficients + _trend(guesses - self._centre))

    def _with_evidence(self, rows: Rows, guesses: Numbers) -> Numbers:
        return self._covariance(rows, guesses - self._centre, self._levels, self._guesses)

    def _covariance(self, rows: Rows, guesses: Numbers, levels: Rows, other_guesses: Numbers) -> Numbers:
        """One product sums the axis distances: the values that each row has, by how far those are from `levels`."""
        apart = np.zeros((self._grid.indicators.shape[1], len(levels)), dtype=np.float32)
        for weight, (axis, table) in zip(self._weights, self._grid.axis_distances, strict=True):
            apart[self._grid.indicators_of(axis)] -= weight * table[:, levels[:, axis]]
        covariance: Numbers = self._grid.indicators[rows] @ apart
        np.exp(covariance, out=covariance)
        if guesses.shape[1]:
            covariance += (_SLOPE_VARIANCE * guesses).astype(np.float32) @ other_guesses.T.astype(np.float32)
        return covariance


def _trend(guesses: Numbers) -> Numbers:
    return np.asarray(_GUESS_SLOPE * guesses.sum(axis=1) / max(1, guesses.shape[1]))


def _most_telling(speeds: Numbers, rng: np.random.Generator) -> Rows:
    """Half are the fastest, and half a sample of the rest. Fastest first."""
    order = np.argsort(-speeds, kind="stable")
    if len(order) <= _MOST_OBSERVATIONS:
        return order
    half = _MOST_OBSERVATIONS // 2
    return np.concatenate([order[:half], rng.choice(order[half:], half, replace=False)])


def _likeliest_weights(apart: Numbers, fixed: Numbers, targets: Numbers) -> Numbers:
    usual, flat = np.full(len(apart), np.log(_USUAL_WEIGHT)), apart.reshape(len(apart), fixed.size)

    def negative_log_likelihood(logs: Numbers) -> tuple[float, Numbers]:
        weights = np.exp(logs)
        alike = np.exp(-weights @ flat).reshape(fixed.shape)
        factor = scipy.linalg.cho_factor(alike + fixed, lower=True, check_finite=False)
        inverse = scipy.linalg.cho_solve(factor, np.eye(len(targets)), check_finite=False)
        solved, deviation = inverse @ targets, (logs - usual) / _WEIGHT_SPREAD
        value = (targets @ solved + deviation @ deviation) / 2 + np.log(np.diag(factor[0])).sum()
        slope = weights * (flat @ ((np.outer(solved, solved) - inverse) * alike).ravel()) / 2
        return value, slope + deviation / _WEIGHT_SPREAD

    if not len(apart):
        return usual
    found = scipy.optimize.minimize(
        negative_log_likelihood,
        usual,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-7, 3)] * len(usual),
        options={"maxiter": 20},
    )
    weights: Numbers = np.exp(found.x)
    return weights

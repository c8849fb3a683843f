"""Judges where another instance would bring the most. Its figures steer the search, and are never reported."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiletune.search.grid import Mask, Numbers

_REPEATED = 0.5  # of the later half's progress, by as many instances again
_DOUBT = 1.0  # the share of its time that a search may still take off, over the root of the instances tried
_HEAD_START = 4  # instances that every search counts as having tried
_MOST_GAIN = 0.9
_LAG_THAT_HALVES = 0.025  # a pool's claims
_GAP_WITHIN_REACH = 0.25  # of that between the highest rate so far and the hardware's peak

_LEAST_TRIED = 32  # before a problem can count as finished
# Of the time of all problems, saved by the later half of their results. As many again bring about two thirds of that.
_WORTH_GOING_ON = 0.015
_WORTH_GOING_ON_FOR_ONE = 0.1  # of one problem's time, saved by the last quarter of its results


class Stake(NamedTuple):
    """What one problem has to gain, whichever pool brings it. The times are in any one unit."""

    weight: float  # its share of the workload
    best: float | None  # so far
    roofline: float = 0
    vendor: float | None = None


Search = tuple[Stake, Sequence[Numbers]]  # of one problem, with the times of the pools that still have instances for it


def best_of(times: Numbers) -> float:
    """NaN stands for an instance that was of no use."""
    return float(np.fmin.reduce(times, initial=np.inf))


def progress(times: Numbers) -> float:
    """The share that the later half of these times has taken off the best of the earlier half."""
    earlier, best = best_of(times[: len(times) // 2]), best_of(times)
    return 1 - best / earlier if math.isfinite(best) else 0


def rooflines_within_reach(at_peak: Numbers, fastest: Numbers) -> Numbers:
    """From each problem's times at the hardware's peak rates, and its fastest time, which may be infinite.

    No kernel runs at a datasheet's rates. The problem that comes nearest to each shows how much of it the card gives.
    """
    reached = (at_peak / fastest[:, None]).max(axis=0, initial=0)
    within_reach = np.where(reached > 0, reached + _GAP_WITHIN_REACH * np.abs(1 - reached), 1)
    return np.asarray((at_peak / within_reach).max(axis=1))


def gain_rate(times: Numbers, stake: Stake) -> float:
    """The share of the workload's time that one more instance should save, in a pool that has found these times.

    Trying as many again should bring part of what the later half has brought, and more where little was tried or where
    the vendor shows that more is possible. A pool that lags behind another must first catch up.
    """
    gain = 1.0
    if stake.best is not None:
        behind_vendor = max(0, 1 - stake.vendor / stake.best) if stake.vendor else 0
        saved = min(_MOST_GAIN, _REPEATED * progress(times) + _DOUBT / math.sqrt(len(times) + 1) + behind_vendor)
        own = best_of(times) if math.isfinite(best_of(times)) else stake.best
        gain = max(0, 1 - max(stake.roofline, own * (1 - saved)) / stake.best)
    return stake.weight * gain / (len(times) + _HEAD_START)


def usual_lag(searches: Sequence[tuple[Stake, Numbers]]) -> float | None:
    """Of one pool behind the best kernel, on its median problem. None if it has no time."""
    lags = [best_of(times) / stake.best - 1 for stake, times in searches if stake.best and best_of(times) < math.inf]
    return statistics.median(lags) if lags else None


def standings(searches: Sequence[tuple[Stake, Numbers]], lag: float) -> Numbers:
    """From 0 to 1, for each problem of one pool. If it lags on most, it will hardly take the lead on another."""
    leads = [best_of(times) <= (stake.best or 0) for stake, times in searches]
    return np.where(leads, 1, 0.5 ** (lag / _LAG_THAT_HALVES))


def blended(starting: Numbers, rates: Numbers, floor: float) -> Numbers:
    """Shares that follow the rates, but keep `floor` of the starting ones. They have the same sum as those."""
    if not rates.any():
        return starting
    return np.asarray(floor * starting + (1 - floor) * starting.sum() * rates / rates.sum())


def moved(starting: Numbers, rates: Numbers, floor: float) -> Numbers:
    """The pools' shares. Were the rates certain, the highest should get all. Their squares go part of that way."""
    return blended(starting, rates**2, floor)


def below_floors(starting: Numbers, taken: Numbers, size: int, floor: float) -> Mask:
    """The pools that a round of this size owes an instance.

    Floors count over the whole run. Many are under one instance, and one for every pool would fill a small round.
    """
    return np.asarray(taken * starting.sum() <= floor * starting * (taken.sum() + size))


def has_gain_left(searches: Sequence[Search]) -> bool:
    saved = sum(stake.weight * _saved_after(1 / 2, stake, pools) for stake, pools in searches if pools)
    return saved > _WORTH_GOING_ON or any(results_lacking(searches))


def results_lacking(searches: Sequence[Search]) -> list[int]:
    """How many more each problem needs before it can count as finished."""
    lacking, usual_weight = [], 1 / max(1, len(searches))
    for stake, pools in searches:
        tried, matters = sum(map(len, pools)), stake.weight > usual_weight / 10
        if not pools:
            lacking.append(0)
        elif tried < _LEAST_TRIED:
            lacking.append(_LEAST_TRIED - tried)
        elif matters and _saved_after(3 / 4, stake, pools) > _WORTH_GOING_ON_FOR_ONE:
            lacking.append(math.ceil(tried / 3))  # which moves today's results out of the last quarter
        else:
            lacking.append(0)
    return lacking


def _saved_after(share: float, stake: Stake, pools: Sequence[Numbers]) -> float:
    """What the results after that share of them have taken off the problem's best time."""
    best, earlier = min(map(best_of, pools)), min(best_of(times[: int(share * len(times))]) for times in pools)
    return 1 - best / earlier if math.isfinite(best) and best <= (stake.best or best) else 0

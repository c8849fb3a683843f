"""How many of a round's instances each pool gets."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tiletune.config.settings import SearchMethod
from tiletune.core.shards import dealing_order, round_size
from tiletune.search.allocate import split
from tiletune.search.gain import below_floors, moved
from tiletune.search.grid import Numbers
from tiletune.search.prospects import Prospects
from tiletune.store.manifests import Allocation
from tiletune.store.run import Run

Members = dict[str, list[int]]  # the places of each op's pools


def round_shares(
    run: Run, allocation: Allocation, index: int, prospects: Prospects, count: int | None, owed: Sequence[int] = ()
) -> list[int]:
    """`count` is the size of a time budget's round. The pools get what they are `owed` of it first."""
    settings, fixed = run.settings, _fixed_shares(run, allocation, index)
    has_times = any(len(each.measured.tried) for each in prospects.pools)
    if count is None and not (settings.search.follows_gain and (has_times or index)):
        return fixed
    members: Members = defaultdict(list)
    for place, pool in enumerate(allocation.pools):
        members[pool.variant.op].append(place)
    weights = starting = np.array([pool.share for pool in allocation.pools], dtype=float)
    if settings.search.follows_gain and has_times:
        groups = [list(range(len(starting)))] if index else list(members.values())
        weights = _weights_by_gain(run, starting, prospects, groups)

    size = sum(fixed) if count is None else count
    free = np.array([each.free.sum() for each in prospects.pools])
    room = {op: int(min(free[own].sum(), prospects.still_allowed(op))) for op, own in members.items()}
    shares = np.minimum(owed or 0, free)
    for op, own in members.items():  # an op's cap holds for those too
        shares[own] = split(room[op], shares[own].tolist(), shares[own].tolist())
    size, free = size - shares.sum(), free - shares
    taken = np.array([len(each.taken) for each in prospects.pools]) + shares
    floor = settings.search.least_share if settings.search.follows_gain else 1
    is_low = below_floors(starting, taken, size, floor) & (free > 0)
    if count is None and not index:
        by_op = [sum(fixed[place] for place in own) for own in members.values()]
    else:
        limits = [room[op] - shares[own].sum() for op, own in members.items()]
        op_weights = [weights[own].sum() for own in members.values()]
        by_op = split(size, op_weights, limits, [bool(is_low[own].any()) for own in members.values()])
    for own, share in zip(members.values(), by_op, strict=True):
        shares[own] += split(share, weights[own].tolist(), free[own].tolist(), is_low[own].tolist())
    return list(map(int, shares))


def _fixed_shares(run: Run, allocation: Allocation, index: int) -> list[int]:
    """Small shares start in different rounds, so that each round gets its size."""
    rounds, budget = run.settings.rounds, sum(pool.share for pool in allocation.pools)
    waits_for_times = run.settings.search.method is SearchMethod.GUIDED and not run.settings.has_release_1_jobs
    order = dealing_order(budget, rounds) if waits_for_times else range(rounds)
    turns = [turn for turn, dealt_to in enumerate(order) if dealt_to == index]
    shares, offset = [], 0
    for pool in allocation.pools:
        shares.append(sum(round_size(pool.share, (turn - offset) % len(order), len(order)) for turn in turns))
        offset += pool.share
    return shares


def _weights_by_gain(run: Run, starting: Numbers, prospects: Prospects, groups: list[list[int]]) -> Numbers:
    """Shares move within each group of pools. In the first round these are the ops, which keep their weights."""
    has_weight = [each.has_weight for each in prospects.pools]
    rates, weights = prospects.rates_per_second() * has_weight, starting.copy()
    for group in groups:
        weights[group] = moved(starting[group], rates[group], run.settings.search.least_share)
    return weights

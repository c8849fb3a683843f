"""Splits the budget over ops by weight, then over their types and layouts by time, then over kernel families."""

import heapq
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TypeVar

from tiletune.core.problem import Variant
from tiletune.search.candidates import Candidates, Measured
from tiletune.search.prospects import workload_seconds
from tiletune.space.pool import Pool
from tiletune.store.history import History
from tiletune.store.manifests import Allocation, PoolShare
from tiletune.store.run import Run
from tiletune.system.records import Record

Key = TypeVar("Key")


class OpCounts(Record, frozen=True):
    """Of one op's instances."""

    feasible: int
    stored: int  # those that have results
    new: int  # those that lack one
    planned: int  # those that the run tries


def split(
    total: int, weights: Sequence[float], limits: Sequence[int], is_owed: Sequence[bool] | None = None
) -> list[int]:
    """Shares in proportion to the weights and within the limits, which sum to `total` unless the limits do not.

    Those who are owed one get it first. By default that is everyone. A weight of zero gets only what the others cannot
    use.
    """

    def claim(index: int) -> tuple[bool, bool, float, int]:
        is_first = not shares[index] and (is_owed is None or is_owed[index])
        return weights[index] == 0, not is_first, (shares[index] + 0.5) / (weights[index] or 1), index

    shares = [0] * len(weights)
    queue = sorted(claim(index) for index, limit in enumerate(limits) if limit > 0)
    for _ in range(min(total, sum(limits))):
        index = heapq.heappop(queue)[-1]
        shares[index] += 1
        if shares[index] < limits[index]:
            heapq.heappush(queue, claim(index))
    return shares


def allocate(run: Run, candidates: list[Candidates], history: History) -> Allocation:
    """The starting shares. search/shares.py moves them from round to round."""
    settings, shares, pools = run.settings, dict[Pool, int](), [each.pool for each in candidates]
    new = {each.pool: int(each.new.sum()) for each in candidates}

    def new_in(members: list[Pool]) -> int:
        return sum(new[pool] for pool in members)

    by_op = _grouped(pools, lambda pool: pool.variant.op)
    limits = [min(new_in(members), settings.max_instances.get(op, settings.budget)) for op, members in by_op.items()]
    op_shares = split(settings.budget, [settings.weights[op] for op in by_op], limits)
    for of_op, op_share in zip(by_op.values(), op_shares, strict=True):
        by_variant = _grouped(of_op, lambda pool: pool.variant)
        variant_shares = split(op_share, _needs(run, list(by_variant), history), list(map(new_in, by_variant.values())))
        for members, share in zip(by_variant.values(), variant_shares, strict=True):
            parts = split(share, [pool.weight for pool in members], [new[pool] for pool in members])
            shares.update(zip(members, parts, strict=True))
    listed = Counter(pick.instance.op for pick in settings.instances or [])
    planned = listed or Counter(dict(zip(by_op, op_shares, strict=True)))
    return Allocation(
        budget=settings.budget,
        weights=settings.weights,
        ops={op: planned[op] for op in settings.weights},
        pools=[
            PoolShare(
                variant=pool.variant,
                family=pool.family.name,
                feasible=len(pool),
                stored=len(Measured(pool, history).tried),
                new=new[pool],
                share=shares[pool],
            )
            for pool in pools
        ],
    )


def counts_by_op(allocation: Allocation) -> dict[str, OpCounts]:
    return {
        op: OpCounts(
            feasible=sum(pool.feasible for pool in pools),
            stored=sum(pool.stored for pool in pools),
            new=sum(pool.new for pool in pools),
            planned=planned,
        )
        for op, planned in allocation.ops.items()
        if (pools := [pool for pool in allocation.pools if pool.variant.op == op])
    }


def _grouped(pools: list[Pool], key: Callable[[Pool], Key]) -> dict[Key, list[Pool]]:
    return {name: [pool for pool in pools if key(pool) == name] for name in map(key, pools)}


def _needs(run: Run, variants: list[Variant], history: History) -> list[float]:
    """Each one's share of the workload's time, above an equal floor."""
    seconds = dict.fromkeys(map(run.ops.served, variants), 0.0)
    for problem, time in workload_seconds(run, history).items():
        if problem.variant in seconds:
            seconds[problem.variant] += time
    floor, whole = run.settings.search.floor, sum(seconds.values())
    return [floor / len(variants) + (1 - floor) * part / whole for part in seconds.values()]

"""Splits the budget over ops by weight, then over their types and layouts, then over kernel families."""

import heapq
import math
from collections.abc import Callable, Hashable, Sequence

from tiletune.files import Json
from tiletune.history import History
from tiletune.run import Run
from tiletune.search.candidates import Candidates, find_candidates
from tiletune.space import Pool


def split(total: int, weights: Sequence[float], limits: Sequence[int]) -> list[int]:
    """Shares in proportion to the weights and within the limits, which sum to `total` unless the limits do not.

    Everyone with a weight gets one before anyone gets two. A weight of zero gets only what the others cannot use.
    """

    def claim(index: int) -> tuple[bool, bool, float, int]:
        return weights[index] == 0, shares[index] > 0, (shares[index] + 0.5) / (weights[index] or 1), index

    shares = [0] * len(weights)
    queue = sorted(claim(index) for index, limit in enumerate(limits) if limit > 0)
    for _ in range(min(total, sum(limits))):
        index = heapq.heappop(queue)[-1]
        shares[index] += 1
        if shares[index] < limits[index]:
            heapq.heappush(queue, claim(index))
    return shares


# What a level groups pools by, and the weight of the group that a pool is in.
Level = Callable[[Candidates], tuple[Hashable, float]]


def _spread(total: int, members: list[Candidates], levels: list[Level]) -> dict[Pool, int]:
    if not levels:
        return {member.pool: total for member in members}
    groups: dict[tuple[Hashable, float], list[Candidates]] = {}
    for member in members:
        groups.setdefault(levels[0](member), []).append(member)
    limits = [sum(int(member.new.sum()) for member in group) for group in groups.values()]
    shares = zip(groups.values(), split(total, [weight for _, weight in groups], limits), strict=True)
    return {pool: count for group, share in shares for pool, count in _spread(share, group, levels[1:]).items()}


def allocate(run: Run, pools: list[Pool], history: History) -> Json:
    candidates = [find_candidates(run, pool, history) for pool in pools]
    levels: list[Level] = [
        lambda member: (member.pool.variant.op, run.settings["weights"][member.pool.variant.op]),
        # One instance serves several problems, so the need grows more slowly than their number.
        lambda member: (member.pool.variant, math.sqrt(len(member.problems))),
        lambda member: (member.pool.family.name, member.pool.weight),
    ]
    shares = _spread(run.settings["budget"], candidates, levels)
    return {
        "budget": run.settings["budget"],
        "weights": run.settings["weights"],
        "ops": {
            op: sum(share for pool, share in shares.items() if pool.variant.op == op) for op in run.settings["weights"]
        },
        "pools": [
            {
                **member.pool.variant._asdict(),
                "family": member.pool.family.name,
                "new": int(member.new.sum()),
                "share": shares[member.pool],
            }
            for member in candidates
        ],
    }

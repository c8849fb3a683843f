"""A's rows fall into groups, each with a B of its own, as in a mixture of experts. `batch` counts the groups."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from tiletune.core.dtypes import DType
from tiletune.core.problem import EVEN_LOAD, Problem
from tiletune.ops.cases import Operand
from tiletune.ops.family import Family
from tiletune.ops.gemm import Gemm
from tiletune.ops.gemm.probes import Call
from tiletune.ops.tiling import NEUTRAL
from tiletune.targets import Target

MOST_GROUPS = 65536
_PROBED_GROUPS = (9, 3, 41, 1, 5, 300, 2)


class GroupedGemm(Gemm):
    name = "grouped_gemm"
    compile_cost = 1.4
    form = "grouped"
    layouts = ("rcr", "rrr")
    dimensions = ("m", "n", "k", "batch")

    def adapted(self, family: Family) -> Family:
        """The groups' sizes stay on the device, so a dispatcher cannot count tiles."""
        return replace(family.fixing("split_k", "cluster_k"), tiling=lambda *_: NEUTRAL)

    def flaw(self, problem: Problem) -> str | None:
        if (groups := problem.sizes.get("batch", 1)) > MOST_GROUPS:
            return f"it has {groups:,} groups, and the limit is {MOST_GROUPS:,}"
        load = problem.expert_load
        if load not in ((), EVEN_LOAD) and len(load) != groups:
            return f"expert_load has {len(load):,} shares, but batch is {groups:,}. Give one share for each expert"
        if load and not any(load):
            return "expert_load gives no expert any rows"
        return super().flaw(problem.without_load)

    def heights(self, problem: Problem) -> Mapping[int, int]:
        return Counter(filter(None, np.diff(ends_of(problem), prepend=0).tolist()))

    def varied(self, problem: Problem, turn: int) -> Problem:
        return replace(problem, sizes=problem.sizes.changed(batch=_PROBED_GROUPS[turn]))

    def matrices(self, call: Call, target: Target) -> tuple[Operand, Operand, Operand]:
        return self.stacked_matrices(call, (), (call.problem.sizes["batch"],))

    def further_inputs(self, call: Call) -> list[Operand]:
        return [Operand.holding(DType.INT32, ends_of(call.problem))]


def ends_of(problem: Problem) -> tuple[int, ...]:
    """The groups that are timed."""
    return _group_ends(problem.sizes["m"], problem.sizes["batch"], problem.expert_load)


@lru_cache(maxsize=256)
def _group_ends(rows: int, groups: int, load: tuple[int, ...]) -> tuple[int, ...]:
    """Without a load, as with a router, the ith gets a share of 1 / i, and every eighth gets nothing."""
    places = np.arange(1, groups + 1)
    shares = np.cumsum(np.resize(np.array(load, float), groups) if load else (places % 8 != 0) / places)
    return tuple(np.rint(shares / shares[-1] * rows).astype(int).tolist())

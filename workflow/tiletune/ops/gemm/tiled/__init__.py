"""The portable family: kernels/gemm/tiled."""

from functools import partial
from typing import Any

import numpy as np

from tiletune.core.problem import Problem
from tiletune.ops.family import Axis, Family, Points
from tiletune.ops.gemm import limits, model
from tiletune.ops.gemm.tiled import cost, rules
from tiletune.targets import Target

_INSTRUCTION = ("warp_tile_m", "warp_tile_n", "warp_tile_k")
_OPTIONS = ("transpose", "interleave", "by_die", "prefetch", "pingpong", "direct_to_lds")
# The estimated cost with `prefetch`, over that without. It is a guess, and mild enough that the search tries both.
_PREFETCH_COST = 0.9


def supports(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    """As in the launcher."""
    is_aligned = rules.vector_bytes(p, problem.dtype) <= problem.alignment
    can_index = limits.fits_32_bits(form, p, problem, (p.tile_m, p.tile_n), p.split_k, swap=False)
    if np.any(p.prefetch):
        can_index = can_index & np.where(p.prefetch, limits.buffers_reach(form, p, target, problem), True)
    return is_aligned & can_index & limits.workspace_fits(form, p, target, problem)


def estimate(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    seconds = cost.seconds(form, p, target, problem) * np.where(p.prefetch, _PREFETCH_COST, 1)
    return np.where(supports(form, p, target, problem), seconds, np.inf)


def family(form: model.Form) -> Family:
    return Family(
        name="tiled",
        template="tiled.hip.j2",
        axes=(
            *(Axis(f"tile_{dimension}") for dimension in "mnk"),
            *(Axis(f"warp_{dimension}") for dimension in "mn"),
            *(Axis(f"warp_tile_{dimension}") for dimension in "mnk"),
            Axis("vector", 8, choices=(1, 2, 4, 8, 16)),
            Axis("lds", "swizzled", choices=("swizzled", "padded")),
            Axis("stages", 2),
            Axis("split_k", 1),
            Axis("group_m", 8),
            *(Axis(name, False, choices=(False, True)) for name in _OPTIONS),
        ),
        name_pattern="tiled_{tile_m}x{tile_n}x{tile_k}_{warp_m}x{warp_n}_{warp_tile_m}x{warp_tile_n}x{warp_tile_k}",
        rules=rules.RULES,
        estimate=partial(estimate, form),
        estimate_ignores=(*_INSTRUCTION, "lds", "stages", *(name for name in _OPTIONS if name != "prefetch")),
        tie_breakers=("vector", "lds", "stages", "group_m"),
        tiling=partial(cost.tiling, form),
        uses_counters=lambda _: form.stream_k,
        instruction=_INSTRUCTION,
    )

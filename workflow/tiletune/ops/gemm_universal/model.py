"""A rough cost of a tiled GEMM, which spares a problem the kernels that plainly do not suit it."""

from typing import Any

import numpy as np

from tiletune.ops.base import Tiling
from tiletune.problem import DTYPE_BYTES, Problem
from tiletune.targets import Target

ELEMENT_BYTES = 2
LAUNCH_SECONDS = 1.5e-6
CACHE_SPEEDUP = 2.0  # over main memory
UNIT_SPEEDUP = 1.5  # of one compute unit, over its even share of the cache
MAX_WORKSPACE_BYTES = 256 << 20  # as in kernels/gemm/output.hpp


def ceil_div(a: Any, b: Any) -> Any:
    return -(-a // b)


def least_bytes(problem: Problem) -> float:
    outputs = problem.m * problem.n * (1 if problem.beta_zero else 2)
    return float((problem.m + problem.n) * problem.k + outputs) * DTYPE_BYTES[problem.dtype]


def _unit_rates(target: Target) -> tuple[float, float]:
    """One compute unit's operations and bytes in a second."""
    cache_rate = CACHE_SPEEDUP * target.peak_bandwidth
    return target.peak_flops / target.compute_units, UNIT_SPEEDUP * cache_rate / target.compute_units


def seconds(
    target: Target,
    problem: Problem,
    *,
    blocks: Any,
    units: Any,
    block_flops: Any,
    block_load_bytes: Any,
    block_cache_bytes: Any,
    block_store_bytes: Any,
    workspace_slices: Any,
) -> Any:
    """Blocks run in waves over `units` compute units, each bound by its products or its loads, and then store.

    A block reads less from the cache than it loads when other blocks multicast to it.
    """
    flop_rate, unit_rate = _unit_rates(target)
    cache_rate = CACHE_SPEEDUP * target.peak_bandwidth
    loading = np.maximum(block_load_bytes / unit_rate, block_cache_bytes * np.minimum(blocks, units) / cache_rate)
    block = np.maximum(block_flops / flop_rate, loading) + block_store_bytes / unit_rate
    main = np.maximum(ceil_div(blocks, units) * block, least_bytes(problem) / target.peak_bandwidth)
    partial_bytes = np.where(workspace_slices > 1, 4.0 * problem.m * problem.n * workspace_slices, 0)
    second_pass = np.where(workspace_slices > 1, LAUNCH_SECONDS + partial_bytes / target.peak_bandwidth, 0)
    return np.where(partial_bytes < MAX_WORKSPACE_BYTES, LAUNCH_SECONDS + main + second_pass, np.inf)


def tiling(
    target: Target,
    *,
    piece: tuple[Any, Any, Any],
    block: tuple[int, int],
    slices: int,
    slots: int,
    product_penalty: float,
    load_penalty: float,
    through_workspace: bool,
) -> Tiling:
    """`seconds` in the closed form that a dispatcher can afford. A piece is one block's tile, or a cluster's."""
    flop_rate, unit_rate = _unit_rates(target)
    rows, columns = block
    products, loads = 2 * rows * columns / flop_rate, (rows + columns) * ELEMENT_BYTES / unit_rate
    return Tiling(
        *piece,
        slices,
        slots,
        step_us=1e6 * piece[2] * np.maximum(products * product_penalty, loads * load_penalty),
        piece_us=1e6 * rows * columns * ELEMENT_BYTES / unit_rate,
        output_us=1e6 * 4 / target.peak_bandwidth * through_workspace,
        fixed_us=1e6 * LAUNCH_SECONDS * (1 + through_workspace),
    )

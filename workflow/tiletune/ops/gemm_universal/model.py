"""A rough cost of a tiled GEMM, which only serves to spare a problem the kernels that plainly do not suit it."""

from typing import Any

import numpy as np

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
    flop_rate = target.peak_flops / target.compute_units
    cache_rate = CACHE_SPEEDUP * target.peak_bandwidth
    unit_rate = UNIT_SPEEDUP * cache_rate / target.compute_units
    loading = np.maximum(block_load_bytes / unit_rate, block_cache_bytes * np.minimum(blocks, units) / cache_rate)
    block = np.maximum(block_flops / flop_rate, loading) + block_store_bytes / unit_rate
    main = np.maximum(ceil_div(blocks, units) * block, least_bytes(problem) / target.peak_bandwidth)
    partial_bytes = np.where(workspace_slices > 1, 4.0 * problem.m * problem.n * workspace_slices, 0)
    second_pass = np.where(workspace_slices > 1, LAUNCH_SECONDS + partial_bytes / target.peak_bandwidth, 0)
    return np.where(partial_bytes < MAX_WORKSPACE_BYTES, LAUNCH_SECONDS + main + second_pass, np.inf)

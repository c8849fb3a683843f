"""A rough cost of a tiled GEMM, which spares a problem the kernels that plainly do not suit it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiletune.core.dtypes import DType, Types
from tiletune.core.problem import Problem
from tiletune.ops.cases import Case
from tiletune.ops.family import Points
from tiletune.ops.gemm.probes import Call
from tiletune.ops.tiling import LAUNCH_SECONDS, Tiling, ceil_div
from tiletune.targets import Target

CACHE_LINE_BYTES = 128
CACHE_SPEEDUP = 2.0  # over main memory
UNIT_SPEEDUP = 1.5  # of one compute unit, over its even share of the cache
# Fitted to the times of 66 Hopper kernels on 165 random shapes, and rounded.
_SLOWER_LOADS, _SLOWER_STORES = 1.1, 2.7  # than MMAs, each against its peak
_SYNC_SECONDS = 5e-7  # of a cluster's blocks, or with a second kernel


class Form(Protocol):
    """What a family needs to know of its op."""

    form: str
    stream_k: bool

    def case(self, problem: Problem, target: Target) -> Case: ...

    def probes_of(self, calls: list[Call], target: Target) -> list[Case]: ...

    def heights(self, problem: Problem) -> Mapping[int, int]: ...

    def least_bytes(self, problem: Problem) -> float: ...


class Shape(NamedTuple):
    m: int
    n: int
    k: int
    batch: int = 1


class Share(NamedTuple):
    """How the k-iterations are divided among the blocks."""

    blocks: Any
    iterations: Any  # of each block
    tiles: Any  # that each block stores
    fix_ups: Any  # tiles of fp32 accumulators that each Stream-K block passes on or takes in
    staggered_iterations: Any = 0  # those in which the blocks of different tiles are at different k


def shape_of(problem: Problem) -> Shape:
    return Shape(*problem.sizes.padded)


def is_gated(problem: Problem) -> bool:
    return any(op.is_gated for op in problem.epilogue)


def output_width(problem: Problem) -> int:
    return problem.sizes["n"] // 2 if is_gated(problem) else problem.sizes["n"]


def row_tiles(form: Form, problem: Problem, tile: Any) -> Any:
    return sum(ceil_div(height, tile) * float(count) for height, count in form.heights(problem).items())


def sharers_of_tile(form: Form, p: Points) -> Any:
    """The most Stream-K blocks that share one tile's k-iterations."""
    return p.peers if form.stream_k else 1


def share(form: Form, p: Points, tiles: Any, iterations: Any, slices: Any, units: Any) -> Share:
    if not form.stream_k:
        slices = np.minimum(slices, iterations)
        return Share(blocks=tiles * slices, iterations=ceil_div(iterations, slices), tiles=1, fix_ups=0)
    whole_waves, split_tiles = tiles // units, tiles % units
    sharers = np.minimum(units, split_tiles * np.minimum(p.peers, iterations))
    shared_iterations = ceil_div(split_tiles * iterations, np.maximum(sharers, 1))
    return Share(
        blocks=np.where(whole_waves > 0, units, sharers),
        iterations=whole_waves * iterations + shared_iterations,
        tiles=ceil_div(tiles, units),
        fix_ups=ceil_div(sharers, np.maximum(split_tiles, 1)),
        staggered_iterations=shared_iterations * (sharers % np.maximum(split_tiles, 1) > 0),
    )


def _unit_rates(target: Target, dtype: DType) -> tuple[float, float]:
    """One compute unit's operations and bytes in a second."""
    cache_rate = CACHE_SPEEDUP * target.peak_bandwidth
    return target.flop_rate(dtype) / target.compute_units, UNIT_SPEEDUP * cache_rate / target.compute_units


def seconds(
    form: Form,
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
    """Blocks run in waves over `units` compute units, each bound by its MMAs or its loads, and then store."""
    flop_rate, unit_rate = _unit_rates(target, problem.dtype)
    cache_rate = CACHE_SPEEDUP * target.peak_bandwidth
    loading = np.maximum(block_load_bytes / unit_rate, block_cache_bytes * np.minimum(blocks, units) / cache_rate)
    block = np.maximum(block_flops / flop_rate, loading) + block_store_bytes / unit_rate
    main = np.maximum(ceil_div(blocks, units) * block, form.least_bytes(problem) / target.peak_bandwidth)
    partial_bytes = np.where(workspace_slices > 1, 4.0 * problem.sizes["m"] * problem.sizes["n"] * workspace_slices, 0)
    second_pass = np.where(
        workspace_slices > 1, _SYNC_SECONDS + _SLOWER_STORES * partial_bytes / target.peak_bandwidth, 0
    )
    return LAUNCH_SECONDS + main + second_pass


def tiling(
    target: Target,
    types: Types,
    *,
    piece: tuple[Any, Any, Any],
    block: tuple[int, int],
    slices: int,
    slots: int,
    mma_penalty: float,
    load_penalty: float,
    through_workspace: bool,
    clustered: Any = False,
    stream_k: bool = False,
) -> Tiling:
    """`seconds` in the closed form that a dispatcher can afford. A piece is one block's tile, or a cluster's."""
    flop_rate, unit_rate = _unit_rates(target, types.dtype)
    rows, columns = block
    mmas, loads = 2 * rows * columns / flop_rate, (rows + columns) * types.dtype.bits / 8 / unit_rate
    byte_us = 1e6 / target.peak_bandwidth
    return Tiling(
        *piece,
        slices,
        slots,
        iteration_us=1e6 * piece[2] * np.maximum(mmas * mma_penalty, loads * load_penalty * _SLOWER_LOADS),
        piece_us=1e6 * _SLOWER_STORES * rows * columns * types.out_dtype.bytes / unit_rate,
        output_us=1e6 * _SLOWER_STORES * 4 / target.peak_bandwidth * through_workspace,
        fixed_us=1e6 * (LAUNCH_SECONDS + _SYNC_SECONDS * (1 * clustered + through_workspace)),
        fix_up_us=1e6 * _SLOWER_STORES * rows * columns * 4 / unit_rate * stream_k,
        a_us=byte_us * types.dtype.bits / 8,
        b_us=byte_us * types.b_dtype.bits / 8,
        d_us=byte_us * types.out_dtype.bytes,
    )

"""The Hopper family's cost models: one that steers the search, and a closed form for the dispatcher."""

from typing import Any

import numpy as np

from tiletune.core.problem import FULL_ALIGNMENT, Problem, Variant
from tiletune.ops.family import Points
from tiletune.ops.gemm import model
from tiletune.ops.gemm.hopper import l2, traits
from tiletune.ops.tiling import Tiling, ceil_div, soft_maximum
from tiletune.targets import Target

# Fitted to times from an H100 and an H200, and rounded. Rates are in bytes a second.
_LAUNCH_SECONDS, _CLUSTER_SECONDS, _SECOND_KERNEL_SECONDS, _ITERATION_SECONDS = 2.5e-6, 2.4e-7, 2.4e-6, 1.3e-7
_MEMORY_RATE, _CACHE_RATE, _PARTIALS_RATE = 3.15e12, 7e12, 2.4e12  # of the whole GPU
_MEMORY_LATENCY_SECONDS = 9e-7
_SHORT_READ_COST = 1.03  # if a stage takes only one cache line along k
_LOAD_RATE, _STORE_RATE, _CLUSTER_SUM_RATE, _FIX_UP_RATE = 165e9, 40e9, 20e9, 31e9  # of one SM
_CONVERSION_RATE, _LONE_CONVERSION_RATE = 41e9, 33e9  # 4-bit weights on one SM, with several consumers or only one
_STAGE_CHANGE_SECONDS = 7e-8  # in the loop that converts them
_STAGES_NOT_LOADING = 1.25  # those that the consumers hold
_PROMOTION_COST, _LONE_PROMOTION_COST = 1.2, 1.7  # of 8-bit floats, with several warp groups on a tile or only one
_STAGGERED_COST = 1.3  # Stream-K blocks that are at different k share nothing in the cache
_SECTOR_BYTES, _SPLIT_SECTOR_COST = 32, 1.5  # of storing a tile whose rows end within a sector

# A cluster lies within one GPC, so larger clusters leave SMs idle. By the cluster's size, the SMs of 132 that are used.
_USED_SMS = np.array([0, 132, 132, 117, 120, 110, 102, 105, 120])


def seconds(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    _, n, k, _ = model.shape_of(problem)
    a, b, *_ = form.case(problem, target).operands
    assert a and b  # noqa: PT018
    along_m, along_n = traits.piece(p)
    units, tallest = _busy_units(p, target), max(form.heights(problem))
    blocks_of_piece = p.cluster_m * p.cluster_n
    if form.form == "grouped":  # a pair that turns at a group's end wastes no block there
        turns = ~p.swap & (p.cluster_n == 1)
        along_m, blocks_of_piece = np.where(turns, p.tile_m, along_m), np.where(turns, 1, blocks_of_piece)
    tiles = model.row_tiles(form, problem, along_m) * ceil_div(n, along_n) * blocks_of_piece
    share = model.share(form, p, tiles, ceil_div(k, p.tile_k), p.split_k * p.cluster_k, units)
    waves = ceil_div(share.blocks, units)
    height, width = np.where(p.swap, n, tallest), np.where(p.swap, tallest, n)
    rows, columns = np.minimum(p.tile_m, height), np.minimum(p.tile_n, width)

    iterations = waves * (share.iterations + share.staggered_iterations * (_STAGGERED_COST - 1))
    left_bytes, right_bytes = traits.line_bytes(p, problem.types)
    left_share, right_share = l2.fetched_shares(p, a, b, height, width, np.minimum(share.blocks, units))
    cached_bytes = rows * left_bytes * left_share + columns * right_bytes * right_share
    loaded_bytes = iterations * (rows * left_bytes + columns * right_bytes)
    stages = np.maximum(2, traits.stages(p, target, problem.types))
    memory_bytes, blocks_in_wave = form.least_bytes(problem), share.blocks / waves
    missing_share = np.minimum(1, memory_bytes / (loaded_bytes * blocks_in_wave))
    stages_in_flight = (stages - _STAGES_NOT_LOADING) * np.minimum(p.blocks_per_cu, waves)
    has_short_reads = (left_bytes <= model.CACHE_LINE_BYTES) & (k > min(tallest, n))  # or writing dominates
    main_loop = soft_maximum(
        iterations * _consumer_seconds(p, target, problem, waves),
        loaded_bytes / (_LOAD_RATE * (1 - _STAGES_NOT_LOADING / stages)),
        iterations * cached_bytes * blocks_in_wave / _CACHE_RATE,
        memory_bytes / _MEMORY_RATE * np.where(has_short_reads, _SHORT_READ_COST, 1),
        iterations * missing_share * _MEMORY_LATENCY_SECONDS / stages_in_flight,
        iterations * _ITERATION_SECONDS,
    )

    exposed_tiles = np.where(p.pingpong, (waves * share.tiles + 1) / 2, waves * share.tiles)
    stores = exposed_tiles * rows * columns * _store_cost(form, p, problem) / _STORE_RATE
    launch = _LAUNCH_SECONDS + _CLUSTER_SECONDS * (traits.cluster_blocks(p) > 1)
    return launch + main_loop + stores + _reduction_seconds(p, problem, share, waves)


def _consumer_seconds(p: Points, target: Target, problem: Problem, waves: Any) -> Any:
    """Of one k-iteration. The conversion of 4-bit weights overlaps with the MMAs only in part."""
    mmas = 2 * p.tile_m * p.tile_n * p.tile_k * _rereads(p) / (target.flop_rate(problem.dtype) / target.compute_units)
    blocks = np.minimum(p.blocks_per_cu, waves)
    if problem.dtype.is_float8:
        return mmas * np.where(traits.warp_groups_per_tile(p) * blocks == 1, _LONE_PROMOTION_COST, _PROMOTION_COST)
    if problem.types.b_dtype.bits != 4:
        return mmas
    rate = np.where(p.consumers * blocks == 1, _LONE_CONVERSION_RATE, _CONVERSION_RATE)
    return np.hypot(mmas, p.tile_m * p.tile_k / rate + _STAGE_CHANGE_SECONDS)


def _store_cost(form: model.Form, p: Points, problem: Problem) -> Any:
    """Of one element, in the bytes that TMA would store in that time."""
    if model.is_gated(problem):
        return np.where(p.pingpong, 2, 9)  # it is slow, but far shorter than the other consumer's main loop
    size = problem.types.out_dtype.bytes
    tma_transposes = size == 2 and problem.beta_zero and form.form not in ("fused", "grouped")
    is_unaligned = (problem.sizes["n"] * size % FULL_ALIGNMENT != 0) & (p.split_k == 1)  # so threads store it
    splits_sectors = p.tile_n * size % _SECTOR_BYTES != 0
    cost = np.where(~p.swap & splits_sectors, _SPLIT_SECTOR_COST * size, size)
    cost = np.where(p.swap & (not tma_transposes), 8, np.where(p.split_k > 1, 4, cost))
    return np.where(is_unaligned, np.where(p.swap, 16, 6), cost)


def _reduction_seconds(p: Points, problem: Problem, share: model.Share, waves: Any) -> Any:
    """What it takes to add up the slices of k."""
    tile_bytes, partial_bytes = 4 * p.tile_m * p.tile_n, 4.0 * problem.sizes["m"] * problem.sizes["n"] * p.split_k
    in_cluster = waves * tile_bytes * (1 - 1 / p.cluster_k) / _CLUSTER_SUM_RATE
    second_kernel = np.where(p.split_k > 1, _SECOND_KERNEL_SECONDS + partial_bytes / _PARTIALS_RATE, 0)
    return in_cluster + second_kernel + share.fix_ups * tile_bytes / _FIX_UP_RATE


def tiling(form: model.Form, p: Points, target: Target, variant: Variant) -> Tiling:
    lines = p.tile_m * _load_share(p.cluster_n) + p.tile_n * _load_share(p.cluster_m)
    return model.tiling(
        target,
        variant.types,
        piece=(*traits.piece(p), p.tile_k),
        block=(p.tile_m, p.tile_n),
        slices=p.split_k * p.cluster_k * model.sharers_of_tile(form, p),
        slots=_busy_units(p, target) // (p.cluster_m * p.cluster_n),
        mma_penalty=_rereads(p),
        load_penalty=lines / (p.tile_m + p.tile_n),
        through_workspace=p.split_k > 1,
        clustered=traits.cluster_blocks(p) > 1,
        stream_k=form.stream_k,
    )


def _rereads(p: Points) -> Any:
    """A narrow wgmma waits on shared memory."""
    return np.maximum(1, (64 + p.tile_n) / (2 * p.tile_n))


def _load_share(sharers: Any) -> Any:
    """What a line costs each of the blocks that it is multicast to. Two save a third, and not half."""
    return (1 + 2 / sharers) / 3


def _busy_units(p: Points, target: Target) -> Any:
    return target.compute_units * _USED_SMS.take(traits.cluster_blocks(p), mode="clip") // _USED_SMS[1]

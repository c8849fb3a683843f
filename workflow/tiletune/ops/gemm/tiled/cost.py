"""The tiled family's cost models: one that steers the search, and a closed form for the dispatcher."""

from typing import Any

import numpy as np

from tiletune.core.dtypes import DType, Types
from tiletune.core.problem import Problem, Variant
from tiletune.ops.family import Points
from tiletune.ops.gemm import model
from tiletune.ops.gemm.tiled.rules import vector_bytes
from tiletune.ops.tiling import Tiling, ceil_div, soft_maximum
from tiletune.targets import Target

_LATENCY_SECONDS = 5e-7  # of a k-iteration's loads, as timed on an H200
_LONGEST_LEAD = 3  # the k-iterations that asynchronous copies run ahead
_OTHER_REGISTERS = 64  # of a thread, beside its accumulators


def seconds(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    """A workgroup waits for each k-iteration's loads. Its own work and the resident workgroups hide that in part."""
    m, n, k, _ = model.shape_of(problem)
    size, stored = problem.dtype.bits / 8, problem.types.out_dtype.bytes
    tiles = model.row_tiles(form, problem, p.tile_m) * ceil_div(n, p.tile_n)
    share = model.share(form, p, tiles, ceil_div(k, p.tile_k), p.split_k, target.compute_units)
    depth = share.iterations * p.tile_k * 1.0
    rereads, narrowness = _penalties(p, problem.dtype)
    rows = np.minimum(p.tile_m, m) + np.minimum(p.tile_n, n) * (problem.types.b_dtype.bits / problem.dtype.bits)
    blocks_of_unit = ceil_div(share.blocks, target.compute_units)
    stages = _fitting_stages(p, target, problem.types)
    resident = np.clip(np.minimum(stages, _blocks_in_registers(p, target)), 1, blocks_of_unit)
    # The estimate is not shown `stages`, and must not hide an instance that has enough of them.
    lead = np.clip(stages // resident - 1, 1, _LONGEST_LEAD if target.async_copy else 1)
    idleness = np.maximum(1, target.simds / (p.warp_m * p.warp_n * resident))
    mma_penalty = rereads * narrowness * idleness * _mma_penalty(target, problem.dtype)
    waiting = ceil_div(blocks_of_unit, resident) * share.iterations * _LATENCY_SECONDS / lead
    working = model.seconds(
        form,
        target,
        problem,
        blocks=share.blocks,
        units=target.compute_units,
        block_flops=2 * depth * p.tile_m * p.tile_n * mma_penalty,
        block_load_bytes=depth * rows * size * narrowness,
        block_cache_bytes=depth * rows * size,
        block_store_bytes=p.tile_m * p.tile_n * (share.tiles * stored + share.fix_ups * 4),
        workspace_slices=p.split_k,
    )
    return soft_maximum(working, waiting)


def _fitting_stages(p: Points, target: Target, types: Types) -> Any:
    stage_bytes = types.dtype.bytes_for(p.tile_m * p.tile_k) + types.staged_b.bytes_for(p.tile_n * p.tile_k)
    return target.shared_bytes // stage_bytes


def _blocks_in_registers(p: Points, target: Target) -> Any:
    threads = p.warp_m * p.warp_n * target.wave_size
    return target.workgroup_registers // (p.tile_m * p.tile_n + _OTHER_REGISTERS * threads)


def tiling(form: model.Form, p: Points, target: Target, variant: Variant) -> Tiling:
    rereads, narrowness = _penalties(p, variant.dtype)
    return model.tiling(
        target,
        variant.types,
        piece=(p.tile_m, p.tile_n, p.tile_k),
        block=(p.tile_m, p.tile_n),
        slices=p.split_k * model.sharers_of_tile(form, p),
        slots=target.compute_units,
        mma_penalty=rereads * narrowness * _mma_penalty(target, variant.dtype),
        load_penalty=narrowness,
        through_workspace=p.split_k > 1,
        stream_k=form.stream_k,
    )


def _penalties(p: Points, dtype: DType) -> tuple[Any, Any]:
    """Small blocks for each wave wait on shared memory, and narrow loads on the load unit."""
    rereads = np.maximum(1, 16 * (p.warp_m / p.tile_m + p.warp_n / p.tile_n))
    return rereads, np.sqrt(16 / vector_bytes(p, dtype))


def _mma_penalty(target: Target, dtype: DType) -> int:
    """Where the peak is wgmma's, this family reaches half of it."""
    return 2 if target.wgmma and dtype is not DType.FP32 else 1

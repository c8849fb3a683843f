"""What follows from a Hopper instance's axes, as in kernels/gemm/hopper/traits.hpp."""

from typing import Any

import numpy as np

from tiletune.core.dtypes import Scales, Types
from tiletune.ops.family import Points
from tiletune.ops.tiling import ceil_div
from tiletune.targets import Target

_WARP_BUFFER_BYTES, _BARRIER_BYTES, _RESERVED_BYTES = 4096, 8, 1024


def warp_groups_per_tile(p: Points) -> Any:
    return np.where(p.pingpong, 1, p.consumers)


def cluster_blocks(p: Points) -> Any:
    return p.cluster_m * p.cluster_n * p.cluster_k


def piece(p: Points) -> tuple[Any, Any]:
    """The rows and columns of D that a cluster covers."""
    height, width = p.tile_m * p.cluster_m, p.tile_n * p.cluster_n
    return np.where(p.swap, width, height), np.where(p.swap, height, width)


def line_bytes(p: Points, types: Types) -> tuple[Any, Any]:
    """Of one k-iteration of the left operand, and of the right one. 4-bit weights are always on the left."""
    return p.tile_k * types.b_dtype.bits // 8, p.tile_k * types.dtype.bytes


def stage_bytes(p: Points, types: Types) -> Any:
    left, right = line_bytes(p, types)
    return p.tile_m * left + p.tile_n * right


def all_bytes_of_stage(p: Points, types: Types) -> Any:
    """With its barriers and its scales."""
    groups = p.tile_k // types.scales.depth if types.scales.depth else 1
    if types.scales is Scales.BLOCK:
        scale_bytes = groups * (np.where(p.swap, p.tile_n, p.tile_m) + 4) * 4
    else:
        scale_bytes = groups * p.tile_m * (1 if types.scales is Scales.MX else 3) if types.b_dtype.bits == 4 else 0
    return stage_bytes(p, types) + scale_bytes + 2 * _BARRIER_BYTES


def stages(p: Points, target: Target, types: Types) -> Any:
    """The warps' store buffers shrink if that makes room for a fourth stage, or with 4-bit weights for a third."""
    block_bytes = (target.shared_bytes + _RESERVED_BYTES) // p.blocks_per_cu - _RESERVED_BYTES

    def beside(warp_buffer_bytes: int) -> Any:
        taken = np.where(p.cluster_k == 1, 4 * p.consumers * warp_buffer_bytes, 2 * _BARRIER_BYTES)
        return (block_bytes - taken) // all_bytes_of_stage(p, types)

    usual, halved, quartered = (beside(_WARP_BUFFER_BYTES // part) for part in (1, 2, 4))
    return np.select([(usual == 3) & (halved == 4), (usual < 3) & (types.b_dtype.bits == 4)], [4, quartered], usual)


def inbox_bytes(p: Points) -> Any:
    """For the accumulators that a block receives from the other slices of `cluster_k`."""
    warps = 4 * p.consumers
    received = (p.cluster_k - 1) * 4 * p.tile_m * p.tile_n // warps
    return ceil_div(warps, p.cluster_k) * ceil_div(received, _WARP_BUFFER_BYTES) * _WARP_BUFFER_BYTES

"""The family for sm_90: kernels/gemm/hopper. Its tiles and clusters are counted after `swap`."""

from typing import Any

import numpy as np

from tiletune.ops.base import Axis, Family, Points, Tiling
from tiletune.ops.gemm_universal import model
from tiletune.ops.gemm_universal.model import ELEMENT_BYTES, ceil_div
from tiletune.problem import Problem, Variant
from tiletune.targets import Target

_WARP_BUFFER_BYTES = 4096


def _groups_per_tile(p: Points) -> Any:
    return np.where(p.pingpong, 1, p.consumers)


def _cluster(p: Points) -> Any:
    return p.cluster_m * p.cluster_n * p.cluster_k


def wgmma_shape(p: Points, _: Target, __: Variant) -> Any:
    rows = (p.tile_m % (64 * _groups_per_tile(p)) == 0) & (p.tile_m <= 256)
    return rows & (p.tile_n % 16 == 0) & (p.tile_n <= 256) & (p.tile_k % 64 == 0)


def tma_boxes(p: Points, _: Target, variant: Variant) -> Any:
    """A box is whole groups of eight lines, and a line along m or n is 64 elements."""

    def loads(extent: Any, sharers: Any, k_major: Any) -> Any:
        return np.where(k_major, extent % (8 * sharers) == 0, (extent % 64 == 0) & (8 % sharers == 0))

    a_k_major, b_k_major = variant.layout[0] == "r", variant.layout[1] == "c"
    left = loads(p.tile_m, p.cluster_n, np.where(p.swap, b_k_major, a_k_major))
    return left & loads(p.tile_n, p.cluster_m, np.where(p.swap, a_k_major, b_k_major))


def cluster_size(p: Points, _: Target, __: Variant) -> Any:
    return _cluster(p) <= 8


def cluster_k_stands_alone(p: Points, _: Target, __: Variant) -> Any:
    return (p.cluster_k == 1) | ((_cluster(p) == p.cluster_k) & (p.split_k == 1) & ~p.pingpong)


def pingpong_needs_two_consumers(p: Points, _: Target, __: Variant) -> Any:
    return ~p.pingpong | (p.consumers == 2)


def shared_memory(p: Points, target: Target, _: Variant) -> Any:
    stage = (p.tile_m + p.tile_n) * p.tile_k * ELEMENT_BYTES
    buffers = (p.cluster_k == 1) * 4 * p.consumers * _WARP_BUFFER_BYTES
    stages = ((target.shared_bytes + 1024) // p.blocks_per_cu - 1024 - buffers) // (stage + 16)
    sums = 4 * np.where(p.swap, p.tile_n * (p.tile_m + 4), p.tile_m * (p.tile_n + 8))
    return (stages >= 3) & ((p.cluster_k == 1) | (sums <= stages * stage))


def registers(p: Points, _: Target, __: Variant) -> Any:
    sums = p.tile_m // 64 // _groups_per_tile(p) * p.tile_n // 2
    return sums <= np.where(p.blocks_per_cu == 1, 128, np.where(p.consumers == 1, 96, 32))


def _rereads(p: Points) -> Any:
    """A narrow wgmma waits on shared memory."""
    return np.maximum(1, (64 + p.tile_n) / (2 * p.tile_n))


def _busy_units(p: Points, target: Target) -> Any:
    """Large clusters leave about a tenth of the compute units idle."""
    return np.where(_cluster(p) > 2, target.compute_units * 10 // 11, target.compute_units)


def estimate(p: Points, target: Target, problem: Problem) -> Any:
    height, width = np.where(p.swap, problem.n, problem.m), np.where(p.swap, problem.m, problem.n)
    steps = ceil_div(problem.k, p.tile_k)
    slices = np.minimum(p.split_k * p.cluster_k, steps)
    depth = ceil_div(steps, slices) * p.tile_k * 1.0
    clusters = ceil_div(height, p.tile_m * p.cluster_m) * ceil_div(width, p.tile_n * p.cluster_n)
    rows, columns = np.minimum(p.tile_m, height), np.minimum(p.tile_n, width)
    by_lanes = p.swap | (p.split_k * p.cluster_k > 1)  # such stores are slower than the copy engine's
    seconds = model.seconds(
        target,
        problem,
        blocks=clusters * p.cluster_m * p.cluster_n * slices,
        units=_busy_units(p, target),
        block_flops=2 * depth * p.tile_m * p.tile_n * _rereads(p),
        block_load_bytes=depth * (rows + columns) * ELEMENT_BYTES,
        block_cache_bytes=depth * (rows / p.cluster_n + columns / p.cluster_m) * ELEMENT_BYTES,
        block_store_bytes=rows * columns * ELEMENT_BYTES * np.where(by_lanes, 4, 1),
        workspace_slices=p.split_k,
    )
    return np.where(steps >= p.cluster_k, seconds, np.inf)


def tiling(p: Points, target: Target) -> Tiling:
    height, width = p.tile_m * p.cluster_m, p.tile_n * p.cluster_n
    return model.tiling(
        target,
        piece=(np.where(p.swap, width, height), np.where(p.swap, height, width), p.tile_k),
        block=(p.tile_m, p.tile_n),
        slices=p.split_k * p.cluster_k,
        slots=_busy_units(p, target) // (p.cluster_m * p.cluster_n),
        product_penalty=_rereads(p),
        load_penalty=1,
        through_workspace=p.split_k > 1,
    )


FAMILY = Family(
    name="hopper",
    axes=(
        *(Axis(f"tile_{dimension}") for dimension in "mnk"),
        Axis("consumers", 2, choices=(1, 2)),
        Axis("pingpong", False, choices=(False, True)),
        Axis("swap", False, choices=(False, True)),
        *(Axis(f"cluster_{dimension}", 1) for dimension in "mnk"),
        Axis("split_k", 1),
        Axis("blocks_per_cu", 1, choices=(1, 2)),
        Axis("group_m", 8),
    ),
    shape="{tile_m}x{tile_n}x{tile_k}",
    runs_on=lambda target: target.wgmma,
    rules={
        rule.__name__: rule
        for rule in (
            wgmma_shape,
            tma_boxes,
            cluster_size,
            cluster_k_stands_alone,
            pingpong_needs_two_consumers,
            shared_memory,
            registers,
        )
    },
    estimate=estimate,
    tiling=tiling,
)

"""The portable family: kernels/gemm/tiled."""

from typing import Any

import numpy as np

from tiletune.ops.base import Axis, Family, Points, Tiling
from tiletune.ops.gemm_universal import model
from tiletune.ops.gemm_universal.model import ELEMENT_BYTES, ceil_div
from tiletune.problem import Problem, Variant
from tiletune.targets import Target


def _threads(p: Points, target: Target) -> Any:
    return p.warp_m * p.warp_n * target.wave_size


def _copies_are_async(p: Points, target: Target) -> Any:
    return target.async_copy & (p.vector * ELEMENT_BYTES >= 4)


def matrix_instruction(p: Points, target: Target, _: Variant) -> Any:
    return (
        sum((p.warp_tile_m == m) & (p.warp_tile_n == n) & (p.warp_tile_k == k) for m, n, k in target.matrix_shapes) > 0
    )


def waves_divide_tile(p: Points, _: Target, __: Variant) -> Any:
    along_m, along_n = p.tile_m % (p.warp_m * p.warp_tile_m), p.tile_n % (p.warp_n * p.warp_tile_n)
    return (along_m == 0) & (along_n == 0) & (p.tile_k % p.warp_tile_k == 0)


def workgroup_size(p: Points, target: Target, _: Variant) -> Any:
    return _threads(p, target) <= 1024


def deep_pipeline_needs_async_copy(p: Points, target: Target, _: Variant) -> Any:
    return (p.stages <= 2) | _copies_are_async(p, target)


def shared_memory(p: Points, target: Target, variant: Variant) -> Any:
    a_lines = p.tile_m if variant.layout[0] == "r" else p.tile_k
    b_lines = p.tile_n if variant.layout[1] == "c" else p.tile_k
    stage = (p.tile_m + p.tile_n) * p.tile_k * ELEMENT_BYTES + (p.lds == "padded") * (a_lines + b_lines) * 16
    band = p.warp_m * p.warp_tile_m * (p.tile_n + 4) * 4
    return (p.stages * stage <= target.shared_bytes) & (band <= target.shared_bytes)


def registers(p: Points, target: Target, _: Variant) -> Any:
    threads = _threads(p, target)
    sums = p.tile_m * p.tile_n // threads
    loads = ceil_div((p.tile_m + p.tile_n) * p.tile_k, threads * p.vector)
    addresses_and_data = loads * (3 + ceil_div(p.vector, 2))
    return sums + addresses_and_data + 56 <= np.minimum(target.thread_registers, target.workgroup_registers // threads)


def _penalties(p: Points) -> tuple[Any, Any]:
    """Small blocks for each wave wait on shared memory, and narrow loads on the load unit."""
    return np.maximum(1, 16 * (p.warp_m / p.tile_m + p.warp_n / p.tile_n)), np.sqrt(8 / p.vector)


def estimate(p: Points, target: Target, problem: Problem) -> Any:
    steps = ceil_div(problem.k, p.tile_k)
    slices = np.minimum(p.split_k, steps)
    depth = ceil_div(steps, slices) * p.tile_k * 1.0
    rereads, narrowness = _penalties(p)
    rows = np.minimum(p.tile_m, problem.m) + np.minimum(p.tile_n, problem.n)
    seconds = model.seconds(
        target,
        problem,
        blocks=ceil_div(problem.m, p.tile_m) * ceil_div(problem.n, p.tile_n) * slices,
        units=target.compute_units,
        block_flops=2 * depth * p.tile_m * p.tile_n * rereads * narrowness,
        block_load_bytes=depth * rows * ELEMENT_BYTES * narrowness,
        block_cache_bytes=depth * rows * ELEMENT_BYTES,
        block_store_bytes=p.tile_m * p.tile_n * ELEMENT_BYTES,
        workspace_slices=p.split_k,
    )
    return np.where(p.vector * ELEMENT_BYTES <= problem.alignment, seconds, np.inf)


def tiling(p: Points, target: Target) -> Tiling:
    rereads, narrowness = _penalties(p)
    return model.tiling(
        target,
        piece=(p.tile_m, p.tile_n, p.tile_k),
        block=(p.tile_m, p.tile_n),
        slices=p.split_k,
        slots=target.compute_units,
        product_penalty=rereads * narrowness * (2 if target.wgmma else 1),  # such a target's peak is wgmma's
        load_penalty=narrowness,
        through_workspace=p.split_k > 1,
    )


FAMILY = Family(
    name="tiled",
    axes=(
        *(Axis(f"tile_{dimension}") for dimension in "mnk"),
        *(Axis(f"warp_{dimension}") for dimension in "mn"),
        *(Axis(f"warp_tile_{dimension}") for dimension in "mnk"),
        Axis("vector", 8, choices=(1, 2, 4, 8)),
        Axis("lds", "swizzled", choices=("swizzled", "padded")),
        Axis("stages", 2),
        Axis("split_k", 1),
        Axis("group_m", 8),
    ),
    shape="{tile_m}x{tile_n}x{tile_k}_{warp_m}x{warp_n}_{warp_tile_m}x{warp_tile_n}x{warp_tile_k}",
    runs_on=lambda target: True,
    rules={
        rule.__name__: rule
        for rule in (
            matrix_instruction,
            waves_divide_tile,
            workgroup_size,
            deep_pipeline_needs_async_copy,
            shared_memory,
            registers,
        )
    },
    estimate=estimate,
    tiling=tiling,
)

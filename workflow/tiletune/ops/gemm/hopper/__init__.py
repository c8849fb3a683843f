"""The family for sm_90: kernels/gemm/hopper. Its tiles and clusters are counted after `swap`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tiletune.core.dtypes import SCALE_BLOCK, DType, Scales, Types
from tiletune.core.problem import Instance, Problem, Variant
from tiletune.ops.cases import Case
from tiletune.ops.family import Axis, Family, Points, by_name
from tiletune.ops.gemm import limits, model
from tiletune.ops.gemm.hopper import cost, traits
from tiletune.ops.gemm.probes import GPU_DEPTH, Call, awkward_calls
from tiletune.ops.tiling import ceil_div
from tiletune.targets import Target

# For each thread, by the blocks on an SM and by the consumers in a block.
_MOST_ACCUMULATORS = np.array([[192, 192, 100], [96, 32, 0]])


def multiplies(types: Types) -> bool:
    """Its sums leave the main loop as fp32. It scales 4-bit weights in A's type, and MX scales do not fit fp16."""
    if types.scales is Scales.MX:
        return types.dtype is DType.BF16
    return types.out_dtype is not DType.INT32


def wgmma_operands(_: Points, __: Target, variant: Variant) -> Any:
    """It has no fp32, and transposes only 16-bit operands."""
    return np.bool_(variant.dtype.bytes == 2 or (variant.dtype.bytes, variant.layout) == (1, "rcr"))


def wgmma_shape(p: Points, _: Target, variant: Variant) -> Any:
    rows = (p.tile_m % (64 * traits.warp_groups_per_tile(p)) == 0) & (p.tile_m <= 256)
    columns = (p.tile_n % (16 if variant.dtype is DType.INT8 else 8) == 0) & (p.tile_n >= 16) & (p.tile_n <= 256)
    return rows & columns & (p.tile_k * variant.dtype.bytes % 128 == 0)


def tma_boxes(p: Points, _: Target, variant: Variant) -> Any:
    """A box is whole groups of eight lines, and a line along m or n is 64 elements."""

    def loads(extent: Any, sharers: Any, k_major: Any) -> Any:
        return np.where(k_major, extent % (8 * sharers) == 0, (extent % 64 == 0) & (8 % sharers == 0))

    a_k_major, b_k_major = variant.layout[0] == "r", variant.layout[1] == "c"
    left = loads(p.tile_m, p.cluster_n, np.where(p.swap, b_k_major, a_k_major))
    return left & loads(p.tile_n, p.cluster_m, np.where(p.swap, a_k_major, b_k_major))


def two_blocks_of_scales(p: Points, _: Target, variant: Variant) -> Any:
    """Wherever a tile starts, its columns of B lie in at most two blocks."""
    columns = np.where(p.swap, p.tile_m, p.tile_n)
    return (variant.types.scales is not Scales.BLOCK) | (columns <= SCALE_BLOCK + np.gcd(columns, SCALE_BLOCK))


def weights_on_the_left(p: Points, _: Target, variant: Variant) -> Any:
    """Only wgmma's left operand can come from registers. A line of codes has at least 64 bytes."""
    return (variant.types.b_dtype.bits != 4) | (p.swap & ~p.pingpong & ((p.tile_k == 128) | (p.tile_k % 256 == 0)))


def cluster_size(p: Points, _: Target, __: Variant) -> Any:
    return traits.cluster_blocks(p) <= 8


def cluster_k_stands_alone(p: Points, _: Target, __: Variant) -> Any:
    return (p.cluster_k == 1) | ((p.split_k == 1) & ~p.pingpong)


def pingpong_needs_two_consumers(p: Points, _: Target, __: Variant) -> Any:
    return ~p.pingpong | (p.consumers == 2)


def shared_memory(p: Points, target: Target, variant: Variant) -> Any:
    stages = traits.stages(p, target, variant.types)
    return (stages >= 3) & (traits.inbox_bytes(p) <= stages * traits.stage_bytes(p, variant.types))


def registers(p: Points, _: Target, variant: Variant) -> Any:
    """Tensor cores add 8-bit products with few digits, so those pass through a second set of accumulators.

    Converted 4-bit weights take registers too.
    """
    accumulators = p.tile_m // 64 // traits.warp_groups_per_tile(p) * p.tile_n // 2
    passing = variant.dtype.is_float8 * p.tile_n // 2 + 32 * (variant.types.b_dtype.bits == 4)
    return accumulators + passing <= _MOST_ACCUMULATORS[p.blocks_per_cu - 1, p.consumers - 1]


def supports(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    """As in the launcher."""
    a, b, _, d, *_ = form.case(problem, target).operands
    assert a and b and d  # noqa: PT018
    return (
        all(map(limits.is_mappable, (a, b, d)))
        & (ceil_div(problem.sizes["k"], p.tile_k) >= p.cluster_k)
        & limits.fits_32_bits(form, p, problem, traits.piece(p), p.split_k * p.cluster_k, p.swap)
        & limits.workspace_fits(form, p, target, problem, limits.repacked_bytes(a) + limits.repacked_bytes(b))
    )


def estimate(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    return np.where(supports(form, p, target, problem), cost.seconds(form, p, target, problem), np.inf)


def probes(form: model.Form, instance: Instance, target: Target) -> list[Case]:
    """Each slice of a cluster needs a k-iteration. If the op's probes are too shallow for that, these are deeper."""
    too_shallow = int(instance.parameters["tile_k"]) * (int(instance.parameters["cluster_k"]) - 1)
    if too_shallow < GPU_DEPTH:
        return []

    def deepened(call: Call) -> Call:
        sizes = call.problem.sizes
        return replace(call, problem=replace(call.problem, sizes=sizes.changed(k=sizes["k"] + too_shallow)))

    calls = awkward_calls(instance.variant, target)
    return form.probes_of([deepened(call) for call in calls if call.problem.sizes["k"] >= GPU_DEPTH], target)


def family(form: model.Form) -> Family:
    return Family(
        name="hopper",
        template="hopper.hip.j2",
        axes=(
            *(Axis(f"tile_{dimension}") for dimension in "mnk"),
            Axis("consumers", 2, choices=(1, 2, 3)),
            Axis("pingpong", False, choices=(False, True)),
            Axis("swap", False, choices=(False, True)),
            *(Axis(f"cluster_{dimension}", 1) for dimension in "mnk"),
            Axis("split_k", 1),
            Axis("blocks_per_cu", 1, choices=(1, 2)),
            Axis("group_m", 8),
        ),
        name_pattern="hopper_{tile_m}x{tile_n}x{tile_k}",
        runs_on=lambda target: target.wgmma,
        multiplies=multiplies,
        rules=by_name(
            wgmma_operands,
            wgmma_shape,
            tma_boxes,
            two_blocks_of_scales,
            weights_on_the_left,
            cluster_size,
            cluster_k_stands_alone,
            pingpong_needs_two_consumers,
            shared_memory,
            registers,
        ),
        estimate=partial(estimate, form),
        tiling=partial(cost.tiling, form),
        probes=partial(probes, form),
        uses_counters=lambda _: form.stream_k,
    )

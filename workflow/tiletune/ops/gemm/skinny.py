"""The family for decoding: kernels/gemm/skinny."""

from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiletune.core.abi import COUNTER_BYTES
from tiletune.core.dtypes import DType, Scales
from tiletune.core.problem import FULL_ALIGNMENT, Instance, Problem, Variant
from tiletune.ops.cases import Case
from tiletune.ops.family import Axis, Family, Points, by_name
from tiletune.ops.gemm import limits, model
from tiletune.ops.gemm.probes import awkward_calls
from tiletune.ops.tiling import LAUNCH_SECONDS, Tiling, ceil_div, soft_maximum
from tiletune.targets import Target

_ROWS = 16
_LATENCY_SECONDS = 6e-7  # of main memory, roughly
_RESIDENT_THREADS = 1024  # on a compute unit, roughly
# For each of the op's first probes. 32 values of k are whole vectors in every type.
_PROBED_SIZES = ((13, 168, 2208), (16, 83, 1056), (1, 8, 32), (7, 40, 4128))


def _threads(p: Points, target: Target) -> Any:
    return p.warp_k * target.wave_size


def lines_along_k(_: Points, __: Target, variant: Variant) -> Any:
    return variant.layout[:2] == "rc"


def whole_cache_lines(p: Points, _: Target, variant: Variant) -> Any:
    return variant.types.b_dtype.bits * p.tile_k % (8 * model.CACHE_LINE_BYTES) == 0


def workgroup_size(p: Points, target: Target, _: Variant) -> Any:
    return _threads(p, target) <= 1024


def shared_memory(p: Points, target: Target, _: Variant) -> Any:
    """It holds each wave's sums."""
    return p.warp_k * _ROWS * (p.tile_n + 4) * 4 <= target.shared_bytes


def registers(p: Points, target: Target, variant: Variant) -> Any:
    """A wave holds one k-iteration of both operands. On RDNA 3, each half of it does."""
    types = variant.types
    lanes = 16 if target.matrix_unit(types).trait == "WmmaGfx11" else target.wave_size
    operands = (types.dtype.bytes_for(_ROWS * p.tile_k) + types.b_dtype.bytes_for(p.tile_n * p.tile_k)) // (4 * lanes)
    accumulators = _ROWS * p.tile_n // target.wave_size
    has_scales_along_k = types.b_dtype.bits == 4 or types.scales in (Scales.BLOCK, Scales.MX)
    others = operands // 2 + 2 * accumulators + 72 if has_scales_along_k else accumulators + 32
    if types.dtype.is_float8 and target.wgmma:  # its mma.sync widens them to 16 bits
        others = others + operands + accumulators
    return operands + accumulators + others <= np.minimum(256, target.workgroup_registers // _threads(p, target))


def supports(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    """As in the launcher."""
    m, n, k, _ = model.shape_of(problem)
    has_whole_vectors = problem.alignment == FULL_ALIGNMENT and problem.types.b_dtype.bits * k % 128 == 0
    has_counters = (p.split_k == 1) | (ceil_div(n, p.tile_n) <= COUNTER_BYTES // 4)
    grid = SimpleNamespace(tile_k=p.tile_k, group_m=1)
    can_index = limits.fits_32_bits(form, grid, problem, (_ROWS, p.tile_n), p.split_k, swap=False)
    fits_workspace = limits.workspace_fits(form, p, target, problem)
    return (m <= _ROWS and has_whole_vectors) & has_counters & can_index & fits_workspace


def estimate(form: model.Form, p: Points, target: Target, problem: Problem) -> Any:
    """Too few waves leave the memory idle, since each waits for one k-iteration at a time."""
    (m, n, k, _), types = model.shape_of(problem), problem.types
    share = model.share(form, p, ceil_div(n, p.tile_n) * 1.0, ceil_div(k, p.tile_k), p.split_k, target.compute_units)
    depth = share.iterations * p.tile_k * 1.0
    block_bytes = depth * (float(m) * types.dtype.bits + p.tile_n * types.b_dtype.bits) / 8
    at_full_rate = model.seconds(
        form,
        target,
        problem,
        blocks=share.blocks,
        units=target.compute_units,
        block_flops=2 * depth * _ROWS * p.tile_n,
        block_load_bytes=block_bytes,
        block_cache_bytes=block_bytes,
        block_store_bytes=float(m) * p.tile_n * types.out_dtype.bytes,
        workspace_slices=p.split_k,
    )
    turns = ceil_div(share.blocks * _threads(p, target), _RESIDENT_THREADS * target.compute_units)
    waiting = LAUNCH_SECONDS + turns * ceil_div(share.iterations, p.warp_k) * _LATENCY_SECONDS
    return np.where(supports(form, p, target, problem), soft_maximum(at_full_rate, waiting), np.inf)


def tiling(p: Points, target: Target, variant: Variant) -> Tiling:
    return model.tiling(
        target,
        variant.types,
        piece=(_ROWS, p.tile_n, p.tile_k),
        block=(_ROWS, p.tile_n),
        slices=p.split_k,
        slots=target.compute_units,
        mma_penalty=1,
        load_penalty=1,
        through_workspace=p.split_k > 1,
    )


def probes(form: model.Form, instance: Instance, target: Target) -> list[Case]:
    """Nearly all of the op's own probes have too many rows."""
    calls = []
    for call, (m, n, k) in zip(awkward_calls(instance.variant, target), _PROBED_SIZES, strict=False):
        problem = replace(call.problem, sizes=call.problem.sizes.changed(m=m, n=n, k=k), alignment=FULL_ALIGNMENT)
        calls.append(replace(call, problem=problem, padding=32 if call.padding else 0))
    return form.probes_of(calls, target)


def family(form: model.Form) -> Family:
    return Family(
        name="skinny",
        template="skinny.hip.j2",
        axes=(
            Axis("tile_n", choices=(16, 32, 64, 128)),
            Axis("tile_k"),
            Axis("warp_k"),
            Axis("split_k", 1),
            Axis("streaming", False, choices=(False, True)),
        ),
        name_pattern="skinny_{tile_n}x{tile_k}_{warp_k}",
        multiplies=lambda types: types.dtype is not DType.FP32,
        rules=by_name(lines_along_k, whole_cache_lines, workgroup_size, shared_memory, registers),
        estimate=partial(estimate, form),
        estimate_ignores=("streaming",),
        tiling=tiling,
        probes=partial(probes, form),
        uses_counters=lambda parameters: parameters["split_k"] != 1,
    )

"""The prefetching main loop with `direct_to_lds`: its machine code, and what the emulator makes of its waits."""

import re
import shutil

import numpy as np
import pytest

from machine_code import assembly_of, kernels_in, main_loop_code, main_loop_of
from support import (
    GEMM,
    ROOT,
    build_candidates,
    gemm_problem,
    random_cases,
    source_of,
    supervisor_for,
    toolchain_or_skip,
    variant_of,
    verify_all,
)
from tiletune.formats.spaces import read_space
from tiletune.ops import BUILT_IN
from tiletune.space.enumeration import why_missing
from tiletune.system.paths import KERNELS
from tiletune.targets import find_target

FEED, BUFFER = "gemm/tiled/lds_feed.hpp", "platform/amd/buffer.hpp"
TWO_STAGES = "gemm_universal_bf16_rcr_tiled_64x64x32_2x2_16x16x32_prefetch_directtolds"
# Between them they have each op, number of stages and way of scaling, and more waves than loads of a tile.
EMULATED = {
    "gfx942": f"""
{TWO_STAGES}
gemm_universal_fp16_rcr_tiled_64x64x32_2x4_16x16x32_stages3_splitk2_prefetch_pingpong_directtolds
gemm_universal_fp8_scales_block_rcr_tiled_64x64x64_2x1_16x16x64_vector16_stages4_prefetch_directtolds
gemm_streamk_bf16_rcr_tiled_64x96x32_2x2_16x16x32_stages3_prefetch_directtolds_peers8
gemm_multi_d_fp16_rcr_tiled_32x192x16_1x3_32x32x16_prefetch_directtolds
""",
    "gfx950": """
gemm_universal_fp4_scales_mx_rcr_tiled_32x64x128_1x2_16x16x128_vector16_stages3_prefetch_directtolds
batched_gemm_fp32_rcr_tiled_32x64x16_1x2_32x32x8_vector4_stages4_prefetch_directtolds
grouped_gemm_fp8_rcr_tiled_48x64x64_1x2_16x16x64_vector16_prefetch_directtolds
routed_gemm_bf16_rcr_tiled_32x64x32_1x4_16x16x32_stages3_prefetch_directtolds
""",
}


@pytest.mark.parametrize(
    ("architecture", "tile", "options", "barriers", "tiles_in_flight"),
    [
        ("gfx90a", "128x128x64_2x2", "prefetch", 2, 1),
        ("gfx942", "128x128x32_2x2", "stages4_prefetch", 1, 2),
        ("gfx950", "256x256x64_2x2", "prefetch", 2, 1),
        ("gfx950", "256x256x32_2x4", "stages3_prefetch_pingpong", 2, 1),
    ],
)
def test_the_loop_waits_for_loads_only_once_and_leaves_whole_tiles_in_flight(
    architecture, tile, options, barriers, tiles_in_flight
):
    toolchain = toolchain_or_skip(architecture)
    target = toolchain.target
    instance = BUILT_IN.named_instance(f"gemm_universal_bf16_rcr_tiled_{tile}_32x32x16_{options}_directtolds", target)
    (kernel,) = kernels_in(assembly_of(toolchain, source_of([instance], target))).values()
    axes, code, loop = instance.parameters, main_loop_code(kernel), main_loop_of(kernel)
    stage_bytes = 2 * (axes["tile_m"] + axes["tile_n"]) * axes["tile_k"]
    loads = stage_bytes // (axes["warp_m"] * axes["warp_n"] * target.wave_size * target.lds_load_bytes)
    instruction = "buffer_load_dwordx4" if architecture == "gfx950" else "buffer_load_dword"
    assert {name: count for name, count in loop.loads.items() if "load" in name} == {f"{instruction} lds": loads}
    assert "ds_write" not in code
    assert re.findall(r"vmcnt\((\d+)\)", code) == [str(tiles_in_flight * loads)]
    assert "buffer_load" not in code.partition("vmcnt")[2]
    assert (loop.barriers, loop.full_lds_waits, loop.branches, loop.scratch_bytes) == (barriers, barriers, 1, 0)


@pytest.mark.parametrize(
    ("target", "name", "rule"),
    [
        ("gfx1201", "rcr_tiled_64x64x32_2x2_16x16x16_prefetch", "needs_prefetch_and_two_stages"),
        ("gfx942", "rcr_tiled_64x64x32_2x2_16x16x32", "needs_prefetch_and_two_stages"),
        ("gfx942", "rcr_tiled_64x64x32_2x2_16x16x32_stages1_prefetch", "needs_prefetch_and_two_stages"),
        ("gfx942", "rcr_tiled_64x64x32_2x2_16x16x32_padded_prefetch", "fills_whole_runs"),
        ("gfx942", "rrr_tiled_64x64x32_2x2_16x16x32_transpose_prefetch", "fills_whole_runs"),
        ("gfx942", "rcr_tiled_64x64x32_2x2_16x16x16_prefetch", "needs_wide_fragments"),
    ],
)
def test_a_rule_says_why_an_instance_cannot_have_it(target, name, rule):
    variant, name = variant_of(GEMM.name, "bf16", name[:3]), f"{name[4:]}_directtolds"
    space = read_space(ROOT / "config/spaces/gemm_universal.yaml", GEMM)
    assert f"the rule direct_to_lds_{rule} rejects it" in why_missing(GEMM, space, name, variant, find_target(target))


def failures_of(names, toolchain, folder):
    target, rng = toolchain.target, np.random.default_rng(0)
    candidates = build_candidates(toolchain, [BUILT_IN.named_instance(name, target) for name in names], folder)

    def cases(variant):
        short = [gemm_problem(BUILT_IN.served(variant), 48, 80, k) for k in (32, 64, 96, 128, 160, 288, 672)]
        return [*random_cases(variant, target, rng), *(BUILT_IN.case_of(problem, target) for problem in short)]

    with supervisor_for(toolchain, folder) as supervisor:
        return verify_all(supervisor, candidates, cases)


@pytest.mark.thorough
@pytest.mark.parametrize("architecture", EMULATED)
def test_each_op_is_right_on_ragged_problems_and_with_few_k_iterations(architecture, tmp_path):
    assert failures_of(EMULATED[architecture].split(), toolchain_or_skip(f"emu-{architecture}"), tmp_path) == ([], [])


FAULTS = {
    "leaves one load too many in flight": (FEED, "CopyB::pieces)>", "CopyB::pieces) + 1>"),
    "does not wait for the last loads": (FEED, "platform::wait_for_lds_loads<0>();", ""),
    "refills a stage without a barrier": ("gemm/tiled/prefetching_mainloop.hpp", "            Feed::barrier();\n", ""),
    "gives each lane a destination": (BUFFER, "void*)wave_start,", "void*)((char*)wave_start + threadIdx.x % 2 * 4),"),
}


@pytest.mark.thorough
@pytest.mark.parametrize("fault", FAULTS)
def test_a_kernel_fails_in_the_emulator_if_it(fault, tmp_path):
    header, right, wrong = FAULTS[fault]
    kernels = shutil.copytree(KERNELS, tmp_path / "kernels")
    text = (kernels / header).read_text()
    assert right in text
    (kernels / header).write_text(text.replace(right, wrong))
    toolchain = toolchain_or_skip("emu-gfx942", [f"-I{kernels / 'platform/amd'}", f"-I{kernels}"])
    failures, _ = failures_of([TWO_STAGES], toolchain, tmp_path)
    assert failures

"""The estimates that steer a first run."""

import pytest

from support import GEMM, ROOT, gemm_problem, pools_of, variant_of
from tiletune.formats.spaces import read_space
from tiletune.ops import BUILT_IN
from tiletune.search.batch import favourites_by
from tiletune.targets import find_target

VARIANT = variant_of(GEMM.name, "bf16", "rcr")
SINGLE_STAGE = "16x16x16_padded_stages1_groupm1"


def estimate_of(name, target, sizes):
    instance = BUILT_IN.named_instance(f"{VARIANT}_{name}", target)
    return BUILT_IN.estimate(instance, target, gemm_problem(VARIANT, *sizes))


@pytest.mark.parametrize(
    ("sizes", "faster", "slower"),
    [
        ((1000, 1000, 1000), "hopper_64x128x128_pingpong_clusterm2", "hopper_64x128x64_pingpong"),
        ((3001, 2999, 1027), "hopper_128x192x64_pingpong", "hopper_192x128x64_pingpong_swap"),
        ((3001, 2999, 1027), "hopper_128x192x64_pingpong", "hopper_192x192x64_consumers3"),
        ((8192, 8192, 128), "hopper_128x192x64_pingpong", "hopper_128x168x64_pingpong"),
        ((1, 4096, 14336), "hopper_64x32x128_consumers1", "hopper_64x32x128_consumers1_blockspercu2"),
        ((1, 4096, 14336), "tiled_64x64x128_4x2_16x16x16_vector2_splitk32", f"tiled_64x64x16_1x1_{SINGLE_STAGE}"),
        ((1024, 1024, 1024), f"tiled_128x128x32_1x4_{SINGLE_STAGE}", f"tiled_128x128x16_1x4_{SINGLE_STAGE}"),
    ],
)
def test_they_order_kernels_whose_times_on_an_h200_differ_by_a_fifth_or_more(sizes, faster, slower):
    target = find_target("sm_90")
    assert 1.01 * estimate_of(faster, target, sizes) < estimate_of(slower, target, sizes)


@pytest.mark.parametrize("target", ["gfx942", "gfx1100", "sm_80"])
def test_the_tiled_family_s_first_picks_are_deep_and_fill_a_compute_unit(target):
    target, space = find_target(target), read_space(ROOT / "config/spaces/gemm_universal.yaml", GEMM)
    pool = next(pool for pool in pools_of(space, VARIANT, target) if pool.family.name == "tiled")

    def first_pick(*sizes):
        estimates = pool.estimates(target, gemm_problem(VARIANT, *sizes))
        return pool.instance(favourites_by(estimates / estimates.min(), pool.plainest_first)[0]).parameters

    decode, prefill = first_pick(1, 4096, 14336), first_pick(1024, 4096, 4096)
    assert decode["tile_k"] >= 64
    assert prefill["tile_k"] >= 32
    assert prefill["warp_m"] * prefill["warp_n"] >= 4
    assert [(each["vector"], each["lds"], each["group_m"]) for each in (decode, prefill)] == [(8, "swizzled", 8)] * 2

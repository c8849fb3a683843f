"""The kernels for scaled, integer and 4-bit inputs, run in the emulator against the reference."""

import json

import numpy as np
import pytest

from pipeline import Checkout, thorough, tiled_space
from support import (
    GEMM,
    build_candidates,
    covering_instances,
    one_of_each_main_loop,
    quantised_variants,
    random_cases,
    sample_of,
    supervisor_for,
    toolchain_or_skip,
    verify_all,
)
from tiletune.ops import BUILT_IN

TARGETS = ["emu-gfx950", "emu-gfx942", "emu-gfx1201", "emu-gfx90a", "emu-gfx1100", "emu-gfx1250"]
OTHER_GEMMS = [op for op in BUILT_IN.values() if op is not GEMM and "tiled" in op.families]


def failures_of(instances, toolchain, folder):
    candidates, rng = build_candidates(toolchain, instances, folder), np.random.default_rng(3)
    with supervisor_for(toolchain, folder) as supervisor:
        return verify_all(supervisor, candidates, lambda variant: random_cases(variant, toolchain.target, rng))


@pytest.mark.parametrize("target", [TARGETS[0], *thorough(*TARGETS[1:3], TARGETS[5])])
def test_every_kind_is_right_on_ragged_problems(target, tmp_path):
    toolchain = toolchain_or_skip(target)
    variants = quantised_variants(GEMM, toolchain.target)
    instances = covering_instances(toolchain.target, "tiled", variants=variants, seed=TARGETS.index(target))
    assert {instance.variant for instance in instances} == set(variants)
    assert failures_of(instances, toolchain, tmp_path) == ([], [])


@pytest.mark.thorough
@pytest.mark.parametrize("op", OTHER_GEMMS, ids=lambda op: op.name)
def test_every_other_gemm_is_right_with_each_main_loop(op, tmp_path):
    """gfx950 has all of them."""
    turn, toolchain = OTHER_GEMMS.index(op), toolchain_or_skip("emu-gfx950")
    variants = one_of_each_main_loop(op, toolchain.target, turn)
    instances = sample_of(op, toolchain.target, len(variants), turn, variants)
    assert failures_of(instances, toolchain, tmp_path) == ([], [])


@pytest.mark.thorough
@pytest.mark.parametrize("target", TARGETS[3:5])
def test_a_target_without_8_bit_floats_has_the_other_kinds(target, tmp_path):
    toolchain = toolchain_or_skip(target)
    variants = one_of_each_main_loop(GEMM, toolchain.target)
    assert {str(variant.types.b_dtype) for variant in variants} == {"int8", "int4", "fp4"}
    instances = sample_of(GEMM, toolchain.target, 2 * len(variants), variants=variants)
    assert failures_of(instances, toolchain, tmp_path) == ([], [])


KINDS = {
    "row": "fp8,fp8,row",
    "block": "fp8,fp8,block",
    "int4": "bf16,int4,group32",
    "fp4": "bf16,fp4,mx",
}
# Each has the header, its right text, the wrong text, and the kinds that it breaks. FAULT is true in one kernel.
FAULTS = {
    "takes a neighbouring column's scale": (
        "output.hpp",
        "min(column + i, output",
        "min(column + (i ^ FAULT), output",
        {"row"},
    ),
    "takes the last row's scale from the row above": (
        "output.hpp",
        "scales.a.at(batch, row, 0)",
        "scales.a.at(batch, row - (FAULT && row > 0 && row == output.d.lines - 1), 0)",
        {"row"},
    ),
    "gives the partial block of k the scale before it": (
        "tiled/multiply.hpp",
        "load(last_k_iter_);",
        "load(FAULT ? max(0, last_k_iter_ - scale_block / K::tile_k) : last_k_iter_);",
        {"block"},
    ),
    "gives all columns the first block's scale": (
        "tiled/multiply.hpp",
        "n - 1) / scale_block);",
        "n - 1) / scale_block * !FAULT);",
        {"block"},
    ),
    "takes another group's scale": (
        "weight_group.hpp",
        "scales.scales.at(batch, group,",
        "scales.scales.at(batch, FAULT && group == 2 ? 1 : group,",
        {"int4", "fp4"},
    ),
    "swaps the nibbles": (
        "weight_group.hpp",
        ">> 4 * (first + i) &",
        ">> 4 * ((first + i) ^ FAULT) &",
        {"int4", "fp4"},
    ),
    "adds one to the zero points": (
        "weight_group.hpp",
        "? stored_zero_point :",
        "? stored_zero_point + FAULT :",
        {"int4"},
    ),
    "takes 7 for an absent zero point": ("weight_group.hpp", " : 8; }", " : 8 - FAULT; }", {"int4"}),
}
FIRST_FAULT = 11  # each fault is in the kernels with one value of group_m
# These edits let the code that has a fault read its kernel's group_m.
PASSING_TRAITS = [
    ("tiled/mainloop.hpp", "K::threads, K::vector>,", "K::threads, K::vector, K>,"),
    ("tiled/dequantising_copy.hpp", "int Vector>\nclass", "int Vector, class K>\nclass"),
    ("tiled/dequantising_copy.hpp", "WeightGroup<Problem>", "WeightGroup<Problem, K>"),
    ("weight_group.hpp", "<class Problem>", "<class Problem, class K>"),
    ("tiled/epilogue.hpp", "apply_row_scales(", "apply_row_scales<K>("),
    ("output.hpp", "<class Output>\nTILETUNE_DEVICE void apply", "<class K, class Output>\nTILETUNE_DEVICE void apply"),
]


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    checkout = Checkout(tmp_path_factory.mktemp("wrong scales"))
    for header, without_traits, with_traits in PASSING_TRAITS:
        checkout.edit(f"gemm/{header}", without_traits, with_traits)
    for group, (header, right, wrong, _) in enumerate(FAULTS.values(), FIRST_FAULT):
        checkout.edit(f"gemm/{header}", right, wrong.replace("FAULT", f"(K::group_m == {group})"))
    groups = [1, *range(FIRST_FAULT, FIRST_FAULT + len(FAULTS))]
    checkout.write("config/spaces/gemm_universal.yaml", tiled_space(warp_tile_k=32, group_m=groups))
    rows = "".join(f"24,40,96,{types}\n" for types in KINDS.values())
    checkout.write("shapes.csv", f"m,n,k,dtype,b_dtype,scales\n{rows}")
    benchmark = {"skip_ratio": 0, "survey": 0, "data_seed": 0}
    config = {"shapes": "shapes.csv", "budget": "weekly", "rounds": 1, "benchmark": benchmark}
    checkout.write("config/config.yaml", json.dumps(config))
    checkout.run("daily")
    return checkout


@pytest.mark.thorough
@pytest.mark.parametrize("fault", FAULTS)
def test_a_kernel_fails_verification_if_it(swept, fault):
    group, broken = FIRST_FAULT + list(FAULTS).index(fault), FAULTS[fault][-1]
    failed = [each for each in swept.json("summary")["failed"] if each["parameters"]["group_m"] == group]
    assert {each["status"] for each in failed} == {"wrong"}
    assert {kind for kind in KINDS for each in failed if f"_{kind}_" in each["kernel"]} == broken


@pytest.mark.thorough
def test_the_kernels_without_a_fault_pass(swept):
    assert len(swept.json("summary")["failed"]) == sum(len(broken) for *_, broken in FAULTS.values())
    assert sum(row["status"] == "ok" for row in swept.measurements()) >= len(KINDS)

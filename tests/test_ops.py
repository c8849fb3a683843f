"""Every op's kernels, run in the emulator against its reference."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pipeline import thorough
from support import (
    FIXTURES,
    GEMM,
    build_candidates,
    gemm_problem,
    library_with,
    problem_of,
    random_cases,
    sample_of,
    supervisor_for,
    tiled_instance,
    toolchain_or_skip,
    variant_of,
    verify_all,
)
from tiletune import Library
from tiletune.core.dtypes import DType, Types
from tiletune.core.problem import EpilogueOp, Variant
from tiletune.ops import BUILT_IN
from tiletune.targets import find_target

# Between them: 64 and 32 lanes, MFMA and WMMA, and both kinds of 8-bit float.
TARGETS = ["emu-gfx942", "emu-gfx950", "emu-gfx1201"]
OPS = {name: op for name, op in BUILT_IN.items() if name != "routed_gemm"}  # test_routed.py has that one


@pytest.fixture(scope="module", params=[TARGETS[0], *thorough(*TARGETS[1:])])
def bench(request, tmp_path_factory):
    toolchain = toolchain_or_skip(request.param)
    with supervisor_for(toolchain, tmp_path_factory.mktemp("store")) as supervisor:
        yield toolchain, supervisor


def basic_types(op):
    """test_quantised_kernels.py has the others."""
    return [types for types in op.types if types.is_basic]


@pytest.mark.parametrize("name", OPS)
def test_each_op_is_right_on_ragged_problems(bench, name, tmp_path):
    (toolchain, supervisor), op = bench, BUILT_IN[name]
    seed = TARGETS.index(toolchain.target.name)
    candidates = build_candidates(toolchain, sample_of(op, toolchain.target, len(basic_types(op)), seed), tmp_path)
    rng = np.random.default_rng(seed)
    assert verify_all(supervisor, candidates, lambda variant: random_cases(variant, toolchain.target, rng)) == ([], [])


@pytest.mark.thorough
@pytest.mark.parametrize("name", [name for name, op in OPS.items() if len(op.types) > len(op.dtypes)])
def test_the_general_kernel_is_right_with_each_further_output_type(bench, name, tmp_path):
    """The test above has a random kernel for each of them."""
    (toolchain, supervisor), op = bench, BUILT_IN[name]
    variants = [Variant(name, types, op.layouts[0]) for types in basic_types(op) if types != types.default]
    candidates = build_candidates(toolchain, [op.fallback(each, toolchain.target) for each in variants], tmp_path)
    assert verify_all(supervisor, candidates, lambda variant: op.probes(variant, toolchain.target)) == ([], [])


@pytest.mark.parametrize("resident", [1, 2])
def test_stream_k_ends_however_few_workgroups_are_resident(resident, tmp_path, monkeypatch):
    monkeypatch.setenv("TILETUNE_EMULATOR_RESIDENT", str(resident))
    toolchain, op = toolchain_or_skip("emu-gfx942"), BUILT_IN["gemm_streamk"]
    axes = tiled_instance(GEMM.variants[0]).parameters | {"peers": 8, "blocks_per_cu": 2}
    candidates = build_candidates(toolchain, [op.families["tiled"].instance(op.variants[0], axes)], tmp_path)
    # Every tile is split, so its owner waits for other workgroups.
    cases = [GEMM.case(gemm_problem(GEMM.variants[0], m, 32, 512), toolchain.target) for m in (32, 64, 96, 160)]
    with supervisor_for(toolchain, tmp_path, timeout=60) as supervisor:
        assert verify_all(supervisor, candidates, lambda _: cases) == ([], [])


def test_each_gemm_of_8_bit_floats_can_store_bf16():
    for op in BUILT_IN.values():
        assert all(Types.of(dtype, out_dtype="bf16") in op.types for dtype in op.dtypes if dtype.is_float8), op.name


@pytest.mark.parametrize("dtype", [DType.INT4, DType.FP4])
def test_a_4_bit_type_takes_half_a_byte(dtype):
    assert [dtype.bytes_for(elements) for elements in (0, 1, 2, 3, 4096)] == [0, 1, 1, 2, 2048]
    with pytest.raises(ValueError, match="not a whole number of bytes"):
        _ = dtype.bytes
    problem = problem_of("gemm_universal", Types.of("bf16", b_dtype=dtype), "rcr", 1, 64, 128)
    assert BUILT_IN[problem.op].least_bytes(problem) == 2 * 128 + 64 * 128 // 2 + 2 * 64


def test_the_problem_keys_of_release_1_are_unchanged():
    epilogue = (EpilogueOp.BIAS, EpilogueOp.GELU)
    problems = {
        "gemm_universal_fp8_rcr_1x2x3x1_align16_beta0": problem_of("gemm_universal", "fp8", "rcr", 1, 2, 3),
        "batched_gemm_fp32_ccr_1x2x3x4_align4_beta1": problem_of(
            "batched_gemm", "fp32", "ccr", 1, 2, 3, 4, alignment=4, beta_zero=False
        ),
        "gemm_multi_d_bf16_rrr_1x2x3x1_align16_beta0+bias+gelu": problem_of(
            "gemm_multi_d", "bf16", "rrr", 1, 2, 3, epilogue=epilogue
        ),
        "grouped_gemm_bf8_rcr_1x2x3x4_align16_beta0": problem_of("grouped_gemm", "bf8", "rcr", 1, 2, 3, 4),
        "reduce_fp16_r_5x6x1x1_align16_beta0": problem_of("reduce", "fp16", "r", 5, 6),
    }
    assert [problem.key for problem in problems.values()] == list(problems)


def test_the_kernel_names_of_release_1_are_unchanged():
    """Release 1 wrote the file."""
    for entry in map(json.loads, (FIXTURES / "format-1/kernel-names.jsonl").read_text().splitlines()):
        family = BUILT_IN[entry["op"]].families[entry["family"]]
        instance = family.instance(variant_of(entry["op"], entry["dtype"], entry["layout"]), entry["parameters"])
        assert instance.name == entry["name"]
        named = BUILT_IN.named_instance(entry["name"], find_target(entry["target"]))
        assert (named, named.parameters) == (instance, instance.parameters)


def test_a_stored_kernel_that_lacks_an_axis_is_judged_by_its_default():
    target = find_target("gfx942")
    whole = BUILT_IN.named_instance("gemm_universal_bf16_rcr_tiled_64x64x32_2x2_16x16x16", target)
    stored = replace(whole, parameters={axis: value for axis, value in whole.parameters.items() if axis != "prefetch"})
    assert BUILT_IN.expected_to_support(stored, target, problem_of(*whole.variant, 64, 64, 64))


def test_a_long_row_of_one_sign_does_not_drift(project):
    variant, op = variant_of("reduce", "fp32", "r"), BUILT_IN["reduce"]
    narrow = ["threadwise_2x64_1x2_2x32_1x1", "multiblock_2x64_1x2_2x32_1x1_blockspercu1"]
    kernels = [op.families[name.partition("_")[0]].named(variant, name) for name in narrow]
    rows = {
        problem_of(*variant, 2, 64, alignment=bytes_): kernel for bytes_, kernel in zip((16, 4), kernels, strict=True)
    }
    library = Library.load(library_with("emu-gfx942", rows))
    np.testing.assert_allclose(library.reduce(np.full((1, 2**22), 0.1, np.float32), "mean"), 0.1, rtol=6e-5)

"""A library's GEMMs with MX scales on both factors, which only gfx950 has."""

import contextlib
import ctypes

import ml_dtypes
import numpy as np
import pytest

from quantised import BF16, OCP, as_tensor, assert_rounded, spread, values
from quantised import given as given
from quantised import rng as rng
from support import BUILT_IN, gemm_problem, library_with, module_or_skip, variant_of
from tiletune import Library
from tiletune.core import abi
from tiletune.core.dtypes import DType
from tiletune.core.problem import EpilogueOp
from tiletune.space.workload import why_not_tuned
from tiletune.targets import TARGETS

pytestmark = pytest.mark.thorough

M, N, K = 19, 42, 200  # the last group of 32 is partial
PAIRS = [("fp4", "fp4"), ("fp8", "fp4"), ("fp8", "fp8")]


def problem_for(op, a="fp4", b="fp4"):
    variant = variant_of(op, a, "rcr", b_dtype=b, out_dtype="bf16", scales="mx")
    return gemm_problem(variant, M, N, K, epilogue=(EpilogueOp.BIAS,) * (op == "gemm_multi_d"))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    problems = [problem_for("gemm_universal", *pair) for pair in PAIRS]
    problems += map(problem_for, ("gemm_preshuffle", "grouped_gemm", "gemm_multi_d"))
    winners = {problem: BUILT_IN.fallback(problem.variant, TARGETS["emu-gfx950"]) for problem in problems}
    with contextlib.chdir(tmp_path_factory.mktemp("microscaled")):
        return Library.load(library_with("emu-gfx950", winners))


def factor(rng, dtype, *lines):
    """Its stored lines, their exponents, and the values that the two stand for."""
    exponents = rng.integers(122, 130, (*lines, -(-K // 32)), np.uint8)
    if dtype == "fp4":
        codes = rng.integers(0, 16, (*lines, K), np.uint8)
        stored, elements = codes[..., 0::2] | codes[..., 1::2] << 4, codes.view(ml_dtypes.float4_e2m1fn)
    else:
        stored = elements = rng.normal(0, 30, (*lines, K)).astype(OCP)
    return stored, exponents, values(elements) * spread(2.0 ** (exponents - 127.0), elements.shape, (1, 32))


def factors(rng, given, a_type="fp4", b_type="fp4", stack=()):
    a, a_scales, rows = factor(rng, a_type, M)
    b, b_scales, columns = (each.swapaxes(-1, -2) for each in factor(rng, b_type, *stack, N))
    return given(a), given(b), (given(a_scales), given(b_scales)), rows @ columns


@pytest.mark.parametrize("pair", PAIRS, ids=" by ".join)
def test_a_product(library, given, rng, pair):
    a, b, scales, exact = factors(rng, given, *pair)
    assert_rounded(library.gemm(a, b, scales=scales, out_dtype="bf16"), exact)


def test_the_other_gemms(library, given, rng):
    a, b, scales, exact = factors(rng, given)
    bias = rng.uniform(-99, 99, N).astype(BF16)
    assert_rounded(library.gemm_preshuffle(a, library.preshuffle(b), scales=scales), exact)
    assert_rounded(library.gemm_multi_d(a, b, [("bias", given(bias))], scales=scales), exact + values(bias))
    a, b, scales, (first, second) = factors(rng, given, stack=(2,))
    found = library.grouped_gemm(a, b, given(np.int32([7, M])), scales=scales)
    assert_rounded(found, np.concatenate([first[:7], second[7:]]))


def test_pytorch_s_own_mx_types_in_a_compiled_function(library, rng):
    torch = module_or_skip("torch")
    a, b, scales, exact = factors(rng, as_tensor)
    a, b = a.view(torch.float4_e2m1fn_x2), b.view(torch.float4_e2m1fn_x2)
    scales = [each.view(torch.float8_e8m0fnu) for each in scales]
    compiled = torch.compile(lambda a: library.gemm(a, b, scales=scales), fullgraph=True, backend="aot_eager")
    assert_rounded(compiled(a), exact)


def test_c_shuffles_fp4_as_python_shuffles_its_bytes(library, rng):
    b = factor(rng, "fp4", N)[0].T
    expected, preshuffle = library.preshuffle(b).array, library._arrays.dispatcher.preshuffle
    elements, found = abi.tensor(b.ctypes.data, DType.FP4, (K, N), (1, K)), np.ones_like(expected)
    shuffled = abi.Tensor(ctypes.c_void_p(found.ctypes.data))
    assert preshuffle(elements, shuffled, None) == 0
    assert (shuffled.size[:3], shuffled.stride[:3]) == ([32, N, 32], [32 * N, 32, 1])
    np.testing.assert_array_equal(found, expected)
    assert preshuffle(abi.tensor(b.ctypes.data, DType.FP4, (K, N), (N, 1)), shuffled, None) != 0


def test_each_message_names_the_cause(library, given, rng):
    a, b, (a_scales, b_scales), _ = factors(rng, given)
    one, half = given(np.ones(1, np.float32)), given(np.ones((M, K), np.float16))
    for arguments, scales, error, message in [
        ((a, b), (a_scales, b_scales.T), ValueError, r"scales\[1\] is \(42, 7\), but must be \(7, 42\) for MX"),
        ((a, b), (one, b_scales), TypeError, r"scales\[1\] holds MX scales, so scales\[0\] must be uint8"),
        ((a, b), None, TypeError, "a is uint8"),
        ((a[:, :50], b), (a_scales, b_scales), ValueError, "a holds 100 values in each row, but b holds 200"),
        ((half, b), (a_scales, b_scales), TypeError, "a is float16, but with MX scales it must hold fp8 or pairs"),
        ((a, given(np.ones((K // 2, N), np.uint8))), (a_scales, b_scales), ValueError, "b must be column-major"),
    ]:
        with pytest.raises(error, match=message):
            library.gemm(*arguments, scales=scales)


@pytest.mark.parametrize("pair", PAIRS, ids=" by ".join)
def test_other_targets_skip_the_problem(pair):
    problem = problem_for("gemm_universal", *pair)
    reasons = {name: why_not_tuned(problem, list(BUILT_IN), BUILT_IN, target) for name, target in TARGETS.items()}
    assert [name for name, reason in reasons.items() if not reason] == ["gfx950", "emu-gfx950"]
    assert reasons["sm_90"] == f"sm_90 has no matrix instructions for {pair[0]} with mx scales"

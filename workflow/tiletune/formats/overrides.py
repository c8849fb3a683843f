"""Writes override files, in rocBLAS's CSV. kernels/dispatch/overrides.hpp reads them."""

from collections.abc import Iterator, Mapping

from tiletune.ops import OPS
from tiletune.problem import Problem

_BEFORE = ("transA", "transB", "M", "N", "batch_count", "K", "alpha", "beta", "lda", "ldb", "ldc")
_STRIDES = ("stride_a", "stride_b", "stride_c")
_AFTER = ("input_type", "output_type", "compute_type", "solution_index")
_TYPES = {"fp16": "f16_r", "bf16": "bf16_r"}


def override_lines(build: str, indices: Mapping[Problem, int], strided: bool) -> Iterator[str]:
    """The comment has no comma, so rocBLAS's parser skips it too."""
    yield f"# tiletune build {build}"
    yield ",".join((*_BEFORE, *_STRIDES * strided, *_AFTER))
    for problem, index in indices.items():
        # BLAS is column-major, so its A is our B and its M our n.
        b, a, _, d = OPS[problem.op].case(problem).operands
        assert a and b and d  # noqa: PT018
        transposes = ("T" if operand.transposed else "N" for operand in (a, b))
        sizes = (problem.n, problem.m, problem.batch, problem.k, 1, int(not problem.beta_zero))
        pitches = [operand.pitch for operand in (a, b, d)]
        strides = [operand.pitch * operand.lines for operand in (a, b, d)] * strided
        types = (_TYPES[problem.dtype], _TYPES[problem.dtype], "f32_r")
        yield ",".join(map(str, (*transposes, *sizes, *pitches, *strides, *types, index)))

"""Writes override files, in rocBLAS's CSV. kernels/dispatch/overrides.hpp reads them."""

from collections.abc import Iterator, Mapping

from tiletune.core.problem import PLAIN_OP, Problem
from tiletune.formats.exports.calls import COMPUTE_TYPE, TYPE_NAMES, BlasCall, tuned_call
from tiletune.formats.override_columns import override_columns
from tiletune.formats.workloads.storage import Strides
from tiletune.targets import Target


def can_be_overridden(problem: Problem) -> bool:
    """The file has no words for the other ops, for a type of B's own, or for scales."""
    return problem.op in (PLAIN_OP, "batched_gemm") and problem.types.is_basic


def override_row(call: BlasCall, strides: Strides | None, index: int | None) -> tuple[object, ...]:
    """The readers ignore alpha."""
    trans_a, trans_b, m, n, k, batch, input_type, output_type = call.gemm
    types = (TYPE_NAMES[input_type], TYPE_NAMES[output_type], COMPUTE_TYPE)
    return trans_a, trans_b, m, n, batch, k, 1, call.beta, *call.pitches, *(strides or ()), *types, index


def override_lines(build: str, target: Target, indices: Mapping[Problem, int], strided: bool) -> Iterator[str]:
    """The comment has no comma, so rocBLAS's parser skips it too."""
    yield f"# tiletune build {build}"
    yield ",".join(override_columns(strided))
    for problem, index in indices.items():
        call = tuned_call(problem, target)
        yield ",".join(map(str, override_row(call, call.packed_strides if strided else None, index)))

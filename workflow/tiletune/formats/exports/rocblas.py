"""Writes the CSV that ROCBLAS_TENSILE_GEMM_OVERRIDE_PATH names."""

from collections.abc import Hashable, Iterator, Sequence

from tiletune.core.solutions import TunedSolution
from tiletune.formats.exports.calls import BlasCall
from tiletune.formats.exports.writer import Choice, Line, Writer
from tiletune.formats.override_columns import override_columns
from tiletune.formats.overrides import override_row
from tiletune.formats.workloads.storage import Strides

# From version 5, a positive index of the API may be hipBLASLt's. Tensile's count down from below ten reserved ones.
_SIGNED_FROM_VERSION = 5
_RESERVED_INDICES = 10


class RocblasWriter(Writer):
    matches_storage = True

    def describes(self, call: BlasCall) -> bool:
        return not call.problem.epilogue and not call.gemm.input_type.is_float8

    def key(self, call: BlasCall) -> Hashable:
        return call.gemm, call.pitches, call.beta, call.strides or _implied_strides(call)

    def objection(self, call: BlasCall, solution: TunedSolution) -> str | None:
        return (
            None if _tensile_index(solution) else "the solution is not one of Tensile's, and the file reaches no other"
        )

    def lines(self, choices: Sequence[Choice]) -> Iterator[Line]:
        yield override_columns(strided=False)
        yield from (_row(*choice) for choice in choices if not _stated_strides(choice.call))
        if strided := [_row(*choice) for choice in choices if _stated_strides(choice.call)]:
            yield override_columns(strided=True)
            yield from strided


def _implied_strides(call: BlasCall) -> Strides:
    """What the reader takes a row of 15 columns to have."""
    return call.packed_strides if call.gemm.batch > 1 else (1, 1, 1)


def _stated_strides(call: BlasCall) -> Strides | None:
    return call.strides or (call.packed_strides if call.gemm.batch > 1 else None)


def _tensile_index(solution: TunedSolution) -> int | None:
    """Counted from one. Every reader takes that form, while only the latest takes the API's negative index too."""
    (index,) = solution.numbers
    if index < -_RESERVED_INDICES:
        return -index - _RESERVED_INDICES
    major = solution.version.partition(".")[0]
    return index if index > 0 and major.isdecimal() and int(major) < _SIGNED_FROM_VERSION else None


def _row(call: BlasCall, solution: TunedSolution) -> Line:
    return override_row(call, _stated_strides(call), _tensile_index(solution))

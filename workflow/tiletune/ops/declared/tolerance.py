"""How far a right kernel may be from a user's reference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tiletune.core.dtypes import DType
from tiletune.ops.cases import UNCHECKED, Answer, Array, Magnitude

MOST_TOLERANCE = 0.1  # as in schemas/op.schema.yaml
# Half a unit in the last place: relative, and at the smallest numbers.
_ROUNDING = {
    DType.FP16: (2.0**-11, 2.0**-25),
    DType.BF16: (2.0**-8, 0.0),
    DType.FP32: (2.0**-24, 0.0),
    DType.FP8: (2.0**-4, 2.0**-10),
    DType.BF8: (2.0**-3, 2.0**-17),
}
_INTEGER_ROUNDING = (2.0**-24, 0.5)  # the harness holds the unrounded value in fp32
_NEIGHBOUR_EXCESS = 1.01  # the next value of a type is at most twice its rounding error away
_SPREAD_FACTOR = 8
_LARGEST_CHECKED = 2.0**126  # on values of unusual magnitudes
_TIE_ADVICE = (
    "The reference must break ties as the kernel does, which torch.topk does not promise. "
    "If fp32 cannot decide an element, as at a near tie, let the reference mask it with numpy.ma"
)
_EXACT_ADVICE = (
    f"The reference returns integers, so they must match. If they are rounded, return them unrounded. {_TIE_ADVICE}"
)


@dataclass(frozen=True)
class Result:
    """One output of the reference."""

    exact: Array
    dtype: DType
    magnitude: Magnitude | None
    nearby: Sequence[Array]  # what the reference returns when fp32's rounding has moved its inputs
    unchecked: Array | None = None  # the elements that the reference has masked

    def answer(self, tolerance: float) -> Answer:
        if self._is_whole and not self.nearby and self.unchecked is None:
            return Answer(self.exact, None, lambda _: _EXACT_ADVICE)
        allowed, scale = self._error_terms()
        scale *= tolerance  # in place, since an output may be large
        allowed += scale
        return Answer(self.exact, allowed, self._advice)

    @property
    def _is_whole(self) -> bool:
        """As an index is, and a rounded value is not."""
        return self.dtype.is_integer and self.exact.dtype == np.int64

    def _error_terms(self) -> tuple[Array, Array]:
        """The error that is always allowed, and the magnitude that the tolerance is relative to.

        fp32 loses in proportion to its partial results, which can be far above an output that happens to be small.
        """
        with np.errstate(all="ignore"):
            size = np.abs(self.exact, dtype=np.float64)
            is_usual = size < (_LARGEST_CHECKED if self.magnitude else np.inf)
            if self.unchecked is not None:
                is_usual &= ~self.unchecked
            size[~is_usual] = 0
            relative, least = _ROUNDING.get(self.dtype, _INTEGER_ROUNDING)
            allowed = relative * size + least
            if self.nearby:
                spread = np.max([np.abs(other - self.exact) for other in self.nearby], axis=0)
                allowed += _SPREAD_FACTOR * spread
                is_settled = spread == 0 if self._is_whole else np.isfinite(spread)  # a tie leaves an index open
                allowed[~(is_usual & is_settled)] = UNCHECKED
        if self.unchecked is not None:
            allowed[self.unchecked] = UNCHECKED
        if self._is_whole:
            return allowed, np.zeros_like(size)
        size += size.max() if self.magnitude is Magnitude.MIXED else size.mean()
        return allowed, size

    def _advice(self, found: Array) -> str:
        least, scale = self._error_terms()
        with np.errstate(all="ignore"):
            excess = np.abs(found - self.exact) - least
            is_wrong = ~(excess <= 0) & (least != UNCHECKED) & ~self._overflows_alike(found)
            needed = float((excess / scale)[is_wrong].max(initial=0))
            if self._is_rounded() and (excess <= _NEIGHBOUR_EXCESS * least)[is_wrong].all():
                return (
                    f"The reference returns values that are already rounded to {self.dtype}, and the kernel gives "
                    "their neighbours. Return them unrounded, so that either neighbour passes at a tie"
                )
        if not 0 < needed <= MOST_TOLERANCE:
            return "No tolerance would have passed that" + (f". {_TIE_ADVICE}" if self._is_whole else "")
        unit = 10.0 ** (math.floor(math.log10(needed)) - 1)
        return f"A tolerance of {math.ceil(1.001 * needed / unit) * unit:.2g} would have passed"

    def _is_rounded(self) -> bool:
        """Whether the output's type holds all of a reference's floats. The tolerance covers an fp32's last bit."""
        if self._is_whole or self.dtype is DType.FP32:
            return False
        digits = self.exact if self.dtype.is_integer else np.frexp(self.exact)[0] / _ROUNDING[self.dtype][0]
        return bool((digits[np.isfinite(digits)] % 1 == 0).all())

    def _overflows_alike(self, found: Array) -> Array:
        limit = np.finfo(np.float16 if self.dtype is DType.FP16 else np.float32).max
        return np.asarray(np.isinf(found) & (np.sign(found) * self.exact > limit))

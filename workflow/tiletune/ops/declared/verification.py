"""The inputs of one call of a user's op, and the outputs that they must give."""

from collections.abc import Callable

import numpy as np

from tiletune.core.dtypes import DType
from tiletune.core.errors import InputError
from tiletune.ops.cases import Answer, Array, Case, Magnitude, Operand
from tiletune.ops.declared.definition import Input, Output, Reference
from tiletune.ops.declared.reference import REFERENCE, run_generator, run_reference
from tiletune.ops.declared.signature import Signature
from tiletune.ops.declared.tolerance import Result
from tiletune.ops.host_numbers import largest
from tiletune.targets import Target

FACTS = ("dtype", "fp8_max", "bf8_max")  # beside the sizes, what a user's function may ask for by naming it

_LARGE, _TINY = 2.0**7, 2.0**-10  # exp overflows fp32 on the first, and squares are below a usual epsilon on the second
_OUTLIER_SHARE = 1 / 64
_PEAK = 6 * _LARGE
_NUDGE, _NUDGES = 2.0**-23, 3


class Verification:
    def __init__(self, signature: Signature, reference: Reference, case: Case, target: Target) -> None:
        self._signature, self._reference, self._case, self._target = signature, reference, case, target
        self._operands = [signature.operand(tensor, case.problem) for tensor in signature.tensors]
        self._read_places = [place for place, each in enumerate(signature.tensors) if not isinstance(each, Output)]
        self._written_places = [place for place, each in enumerate(signature.tensors) if not isinstance(each, Input)]

    def input_values(self, seed: int) -> dict[int, Array]:
        rng, inputs = np.random.default_rng(seed), {place: self._operands[place] for place in self._read_places}
        generated = run_generator(self._reference, {**self._facts(), "rng": rng}, list(inputs.values()))
        values = {}
        for place, operand in inputs.items():
            if operand.name in generated:
                values[place] = generated[operand.name]
            elif operand.dtype in (DType.INT32, DType.INT64):
                raise InputError(
                    f"nothing gives values to {operand.name}, and a random {operand.dtype} would be no valid index. "
                    f"Return them from a function in {self._reference.file}, and name that as 'inputs' in op.yaml."
                )
            elif self._case.magnitude and not operand.dtype.is_integer:
                values[place] = _scaled_normal(operand, self._case.magnitude, rng)
        return values

    def answers(self, read: Callable[[int], Array]) -> list[Answer]:
        inputs = {place: read(place) if self._case.operands[place] else None for place in self._read_places}
        rng, magnitude = np.random.default_rng(0), self._case.magnitude
        # Unusual values may make an op far more sensitive to rounding than its tolerance allows for.
        nudged = [
            {place: _nudged(each, rng) for place, each in inputs.items()} for _ in range(_NUDGES * bool(magnitude))
        ]
        present = [place for place in self._written_places if self._case.operands[place]]
        results = [self._results(each) for each in (inputs, *nudged)]
        if magnitude is None and all(np.ma.getmask(each).all() for each in results[0]):
            raise InputError(f"{self._reference.file}: {REFERENCE} masks every element, so nothing would be verified.")
        return [self._answer(place, exact, nearby) for place, exact, *nearby in zip(present, *results, strict=True)]

    def _answer(self, place: int, returned: Array, nearby: list[Array]) -> Answer:
        tensor, magnitude = self._signature.tensors[place], self._case.magnitude
        exact, unchecked = (
            np.ma.filled(returned, 0),
            np.ma.getmaskarray(returned) if np.ma.is_masked(returned) else None,
        )
        if magnitude is None and np.isnan(exact).any():
            raise InputError(
                f"{self._reference.file}: {REFERENCE} returns NaN in {tensor.name}. Inputs are drawn around zero, "
                "unless op.yaml names a function that makes them, as 'inputs'."
            )
        result = Result(exact, self._operands[place].dtype, magnitude, list(map(np.ma.getdata, nearby)), unchecked)
        return result.answer(self._reference.tolerance if tensor.tolerance is None else tensor.tolerance)

    def _results(self, inputs: dict[int, Array | None]) -> list[Array]:
        arguments: dict[str, object] = {self._operands[place].name: values for place, values in inputs.items()}
        arguments |= zip((scalar.name for scalar in self._signature.scalars), self._case.scalars, strict=True)
        outputs = [self._case.operands[place] for place in self._written_places]
        return run_reference(self._reference, arguments, self._signature.size_scalars, self._facts(), outputs)

    def _facts(self) -> dict[str, object]:
        has_float8 = any(operand.dtype.is_float8 for operand in self._operands)
        limits = {f"{dtype}_max": largest(dtype, self._target.fnuz) for dtype in (DType.FP8, DType.BF8) if has_float8}
        return {**limits, "dtype": str(self._case.problem.dtype), **self._case.problem.sizes}


def _scaled_normal(operand: Operand, magnitude: Magnitude, rng: np.random.Generator) -> Array:
    """Mixed values have rows of each magnitude, and a few large outliers in every row."""
    values = rng.standard_normal(operand.sizes)
    if magnitude is not Magnitude.MIXED:
        return values * (_LARGE if magnitude is Magnitude.LARGE else _TINY)
    of_rows = np.resize([1, _TINY, _LARGE], (*operand.sizes[:-1], 1))
    values *= np.where(rng.random(operand.sizes) < _OUTLIER_SHARE, _LARGE, of_rows)
    # The rows' random maxima can be alike, and would hide a maximum that is another row's or that skips a ragged tail.
    values.flat[operand.length - 1] = _PEAK
    return values


def _nudged(values: Array | None, rng: np.random.Generator) -> Array | None:
    if values is None:
        return None
    return values.copy() if values.dtype == np.int64 else values * (1 + _NUDGE * rng.standard_normal(values.shape))

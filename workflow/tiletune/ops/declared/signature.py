"""What a call of a user's op passes, and how it tells the op's sizes."""

import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tiletune.core.dtypes import DType
from tiletune.core.errors import InputError
from tiletune.core.problem import Problem
from tiletune.ops.cases import Operand
from tiletune.ops.declared.definition import Definition, InPlace, Input, Scalar, Tensor, Workspace
from tiletune.ops.expressions import equated, names_in, parsed, value_of

_BYTE_BOUNDS = {DType.INT8: (-128, 127), DType.UINT8: (0, 255)}


class Reading(NamedTuple):
    """Where a call shows a size. The formula there is linear in it, and has only sizes that were read before."""

    size: str
    formula: str
    place: int  # among the tensors, or else the scalars
    dimension: int | None = None  # None for a scalar


class Gap(NamedTuple):
    """Unused elements between the slices of one dimension."""

    dimension: int
    elements: int


def stride_name(tensor: Tensor, dimension: int) -> str:
    return f"{tensor.name}.stride({dimension})"


class Signature:
    def __init__(self, definition: Definition) -> None:
        self._definition, self.sizes, arguments = definition, definition.sizes, definition.arguments
        self.workspaces = [each for each in arguments if isinstance(each, Workspace)]
        self.tensors = [each for each in arguments if isinstance(each, Tensor) and each not in self.workspaces]
        self.scalars = [each for each in arguments if isinstance(each, Scalar)]
        self.size_scalars = [each.name for each in self.scalars if isinstance(each.value, str)]

    @property
    def interface(self) -> list[object]:
        """A library's rows mean nothing to an op that differs in this. The names of the sizes do not count."""
        any_sizes = {name: 1000 + 37 * place**2 for place, name in enumerate(self.sizes)}
        tensors = [(type(tensor), tensor.dtype, self.shape(tensor, any_sizes)) for tensor in self.tensors]
        return [tensors, [any_sizes.get(str(scalar.value)) for scalar in self.scalars]]

    @cached_property
    def readings(self) -> list[Reading]:
        shown = [
            Reading("", str(formula), place, dimension)
            for place, tensor in enumerate(self.tensors)
            for dimension, formula in enumerate(tensor.shape)
            if not tensor.optional
        ]
        shown += [Reading("", it.value, place) for place, it in enumerate(self.scalars) if isinstance(it.value, str)]
        shown.sort(key=lambda reading: reading.formula not in self.sizes)
        readings: list[Reading] = []
        while unknown := [size for size in self.sizes if size not in (reading.size for reading in readings)]:
            told = (each._replace(size=size) for each in shown if (size := self._told_by(each.formula, unknown)))
            if (reading := next(told, None)) is None:
                raise InputError(
                    f"{self._why_untold(unknown[0])}, so no call could tell it. "
                    f"To pass it as a number, add the argument `{unknown[0]}: {{scalar: {unknown[0]}}}`."
                )
            readings.append(reading)
        return readings

    def strided_dimensions(self, tensor: Tensor) -> list[int]:
        """A tensor may only have the strides that a kernel is told of. Its last dimension is always contiguous."""
        if tensor.zeroed:  # it is cleared as one piece
            return []
        rank = len(tensor.shape)
        return [
            dimension
            for dimension in range(rank - 1)
            if self._passed_names & {stride_name(tensor, dimension), stride_name(tensor, dimension - rank)}
        ]

    def shape(self, tensor: Tensor, sizes: Mapping[str, int]) -> list[int]:
        return [sizes.get(str(each)) or int(value_of(str(each), sizes, {})) for each in tensor.shape]

    def strides(self, sizes: Mapping[str, int]) -> dict[str, int]:
        """Those of contiguous tensors, by their names in a formula."""
        strides = {}
        for tensor in self.tensors:
            shape = self.shape(tensor, sizes)
            for dimension in range(-len(shape), len(shape)):
                strides[stride_name(tensor, dimension)] = math.prod(shape[dimension:][1:])
        return strides

    def scalar_values(self, problem: Problem) -> tuple[float, ...]:
        return tuple(problem.sizes[each.value] if isinstance(each.value, str) else each.value for each in self.scalars)

    def operand(self, tensor: Tensor, problem: Problem, gap: Gap | None = None) -> Operand:
        """A tensor that cannot have the gap is contiguous."""
        shape, dtype = self.shape(tensor, problem.sizes), tensor.dtype or problem.dtype
        operand = replace(
            Operand.of_shape(dtype, shape),
            output=not isinstance(tensor, Input),
            updated=isinstance(tensor, InPlace),
            bounds=_BYTE_BOUNDS.get(dtype),
            name=tensor.name,
        )
        if gap is None or gap.dimension not in self.strided_dimensions(tensor):
            return operand
        outer, length = shape[: gap.dimension + 1], math.prod(shape[gap.dimension + 1 :])
        lines = Operand.of_shape(dtype, [*outer, length], padding=gap.elements)
        strides = (*lines.strides[:-1], *operand.strides[len(outer) :])
        return replace(operand, lines=lines.lines, length=length, pitch=lines.pitch, strides=strides)

    @cached_property
    def _passed_names(self) -> set[str]:
        """One parameter may serve several tensors, if `supports` says that their strides are equal."""
        parameters = (parameter for launch in self._definition.launches for parameter in launch.parameters or ())
        passed = {name for each in parameters if isinstance(each.value, str) for name in names_in(parsed(each.value))}
        alike = [names for condition in self._definition.supports for names in equated(parsed(condition))]
        return passed.union(*(names for names in alike if any(".stride(" in name for name in names & passed)))

    def _why_untold(self, size: str) -> str:
        having = [each for each in self.tensors if any(size in names_in(parsed(str(it))) for it in each.shape)]
        if not having:
            return f"no tensor has the size {size!r}"
        if all(each.optional for each in having):
            return f"only an optional tensor has the size {size!r}"
        return f"no dimension is linear in the size {size!r} alone"

    def _told_by(self, formula: str, unknown: Collection[str]) -> str | None:
        """The formula's only unknown size, if the formula grows in step with it."""
        if len(found := names_in(parsed(formula)).intersection(unknown)) != 1:
            return None
        size, trials = found.pop(), np.array([0, 1, 2, 3, 1009, 10**6])
        values = value_of(formula, {**dict.fromkeys(self.sizes, 720720), size: trials}, {})
        slope = values[1] - values[0]
        return size if slope > 0 and (values == values[0] + slope * trials).all() else None

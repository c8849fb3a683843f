"""A user's op whose kernels are written in Triton, and compiled ahead of time."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tiletune.core.dtypes import DType, Types
from tiletune.core.problem import AxisValue, Instance, Problem, Variant
from tiletune.ops.declared import DeclaredOp
from tiletune.ops.declared.definition import NULL, Launch, Parameter, Scalar, Tensor
from tiletune.ops.declared.source import TYPE, InstanceSource
from tiletune.ops.declared.triton_jobs import Compilation
from tiletune.ops.expressions import names_in, parsed, value_of
from tiletune.ops.family import Family, Points
from tiletune.targets import NVIDIA, Target

TRITON = "triton"  # its back end
OPTIONS = ("num_warps", "num_stages", "maxnreg", "waves_per_eu", "matrix_instr_nonkdim", "kpack")  # of the compiler
_NVIDIA_OPTIONS, _AMD_OPTIONS = OPTIONS[2:3], OPTIONS[3:]
ALIGNMENT = 16  # Triton compiles other code for an integer that is a multiple of this

_NEEDLESS_COST = 8
_MULTI_TILE_SIZES = (272, 304, 48, 80), 208  # the outer ones and the last. They are ragged for any tile above 16.
_TYPE_NAMES = {DType.INT8: "i8", DType.UINT8: "u8", DType.INT32: "i32", DType.INT64: "i64"}
_FLOAT8_NAMES = {DType.FP8: ("fp8e4nv", "fp8e4b8"), DType.BF8: ("fp8e5", "fp8e5b16")}
_LANGUAGE_TYPES = {
    "tl.float16": "fp16",
    "tl.bfloat16": "bf16",
    "tl.float32": "fp32",
    "tl.float64": "fp64",
    **{f"tl.{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)},
    **{f"tl.float{name[2:]}": name for names in _FLOAT8_NAMES.values() for name in names},
}
_CASTS = {DType.FP32: "float", DType.INT32: "tiletune::declared::Int32", DType.INT64: "int64_t"}


def ragged_axis(size: str) -> str:
    """An instance without it is compiled for a size that is a multiple of 16."""
    return f"ragged_{size}"


def is_type(parameter: Parameter, source: InstanceSource) -> bool:
    """T is the tuned type, unless the op has something else of that name, such as a number of tokens."""
    if parameter.value == TYPE:
        return TYPE not in (*source.arguments, *source.signature.sizes, *source.constants)
    return parameter.value in _LANGUAGE_TYPES


def foreign_options(target: Target) -> tuple[str, ...]:
    """Those that only the other vendor's compiler has."""
    return _AMD_OPTIONS if target.platform is NVIDIA else _NVIDIA_OPTIONS


class TritonOp(DeclaredOp):
    def variants_on(self, target: Target) -> list[Variant]:
        return [] if target.emulated else self.variants

    def why_no_variant(self, types: Types, target: Target) -> str:
        return "Triton compiles only for GPUs, so its kernels do not run in the emulator"

    def launches_of(self, instance: Instance, target: Target) -> list["TritonLaunch"]:
        source, is_ragged = self.source_of(instance, target), instance.parameters.get
        aligned = [size for size in self.ragged_sizes if not is_ragged(ragged_axis(size))]
        return [TritonLaunch(source, launch, aligned) for launch in self.definition.launches]

    @cached_property
    def ragged_sizes(self) -> list[str]:
        """Those that have an axis for it."""
        return [size for size in self.dimensions if ragged_axis(size) in self._fallback_values]

    def _family(self) -> Family:
        family = super()._family()
        return replace(family, backend=TRITON, template="triton.hip.j2", runs_on=lambda target: not target.emulated)

    def usual_sizes(self) -> list[list[int]]:
        outer, last = _MULTI_TILE_SIZES
        several_tiles = [*np.resize(outer, len(self.dimensions) - 1).tolist(), last]
        return [several_tiles, [size + 1 for size in several_tiles], *super().usual_sizes()]

    def _estimate(self, p: Points, target: Target, problem: Problem) -> Any:
        """A kernel for ragged sizes loads one element at a time, so it is only tried where it is needed.

        The values of another vendor's option all give the same kernel, so one of them is tried first.
        """
        cost = super()._estimate(p, target, problem)
        for size in self.ragged_sizes:
            if problem.sizes[size] % ALIGNMENT == 0:
                cost = cost * np.where(getattr(p, ragged_axis(size)), _NEEDLESS_COST, 1)
        passed = {each.name for launch in self.definition.launches for each in launch.parameters or ()}
        for option in sorted(self._fallback_values.keys() & set(foreign_options(target)) - passed):
            cost = cost * np.where(getattr(p, option) == self._fallback_values[option], 1, _NEEDLESS_COST)
        return cost


class Passed(NamedTuple):
    """A parameter that the compiled kernel takes."""

    type_name: str  # Triton's
    cpp: str
    is_aligned: bool = False  # a multiple of 16, or a pointer to such an address
    is_tensor: bool = False  # of the caller's


@dataclass(frozen=True)
class TritonLaunch:
    """One launch of one instance. It is specialised as Triton does at a call, for all calls with its aligned sizes."""

    source: InstanceSource
    launch: Launch
    aligned_sizes: list[str]

    @property
    def compilation(self) -> Compilation:
        target, tensors = self.source.target, [name for name, each in self.passed.items() if each.is_tensor]
        tuned = self._type_name(self.source.instance.dtype)
        options = {name: value for name, value in self.source.constants.items() if name in OPTIONS}
        return Compilation(
            function=self.launch.kernel,
            architecture=target.architecture,
            wave_size=target.wave_size,
            types={name: each.type_name for name, each in self.passed.items()},
            constants={name: value for name, value in self._constants.items() if name not in OPTIONS},
            type_constants={each.name: _LANGUAGE_TYPES.get(str(each.value), tuned) for each in self._type_parameters},
            aligned=[name for name, each in self.passed.items() if each.is_aligned],
            within_2_gib=tensors if self.aligned_sizes else [],
            options={**options, **{name: value for name, value in self._constants.items() if name in OPTIONS}},
        )

    @property
    def conditions(self) -> list[str]:
        """What the compiler was promised, in C++."""
        integers = [each for each in self.passed.values() if each.is_aligned and each.type_name == "i32"]
        conditions = [f"{each.cpp}.value % {ALIGNMENT} == 0" for each in integers]
        if self.aligned_sizes:
            widest = max(self.source.dtype_of(tensor).bytes for tensor in self.source.signature.tensors)
            conditions.append(f"call.longest_span <= INT32_MAX / {widest}")
        return conditions

    @cached_property
    def passed(self) -> dict[str, Passed]:
        known = {*self._constants, *(each.name for each in self._type_parameters)}
        return {each.name: self._passed(each) for each in self.launch.parameters or () if each.name not in known}

    @cached_property
    def _type_parameters(self) -> list[Parameter]:
        return [each for each in self.launch.parameters or () if is_type(each, self.source)]

    @cached_property
    def _constants(self) -> dict[str, AxisValue | float | None]:
        """Triton also makes constants of None, and of an integer that is 1, such as the last stride."""
        constants: dict[str, AxisValue | float | None] = {}
        for parameter in self.launch.parameters or ():
            if parameter.value == NULL:
                constants[parameter.name] = None
            elif parameter not in self._type_parameters and parameter.value not in self.source.arguments:
                value = self._value(parameter, self.aligned_sizes)
                if parameter.is_constant or (value == 1 and isinstance(value, int) and not self._varies(parameter)):
                    constants[parameter.name] = value
        return constants

    def _passed(self, parameter: Parameter) -> Passed:
        cpp = self.source.parameter(parameter)
        argument = next((each for each in self.source.definition.arguments if each.name == parameter.value), None)
        if isinstance(argument, Tensor):
            type_name = f"*{self._type_name(self.source.dtype_of(argument))}"
            return Passed(type_name, cpp, is_aligned=True, is_tensor=argument in self.source.signature.tensors)
        if isinstance(argument, Scalar) and isinstance(argument.value, str):
            return self._passed(Parameter(argument.value))
        if isinstance(argument, Scalar) or isinstance(parameter.value, float):
            dtype = argument.dtype if argument else DType.FP32
            return Passed(self._type_name(dtype), f"{_CASTS[dtype]}({cpp})")
        return Passed("i32", f"{_CASTS[DType.INT32]}({cpp})", self._is_aligned(parameter))

    def _is_aligned(self, parameter: Parameter) -> bool:
        """A caller may lengthen a stride by any amount, and the fallback kernel must take that."""
        if not self.aligned_sizes and self._varies(parameter):
            return False
        trials = (self._value(parameter, self.aligned_sizes, trial) for trial in range(8))
        return all(int(value) % ALIGNMENT == 0 for value in trials)

    def _varies(self, parameter: Parameter) -> bool:
        last_strides = {
            f"{tensor.name}.stride({last})"
            for tensor in self.source.signature.tensors
            for last in (-1, len(tensor.shape) - 1)
        }
        of_call = self._call_names(dict.fromkeys(self.source.signature.sizes, 1)).keys() - last_strides
        return isinstance(parameter.value, str) and bool(names_in(parsed(parameter.value)) & of_call)

    def _value(self, parameter: Parameter, aligned: list[str], trial: int = 0) -> AxisValue | float:
        """For sizes that have no factor of two in them, other than the 16 of those that are aligned."""
        if isinstance(parameter.value, float):
            return parameter.value
        odd = {size: 1009 + 202 * trial + 34 * place for place, size in enumerate(self.source.signature.sizes)}
        sizes = {size: ALIGNMENT * value if size in aligned else value for size, value in odd.items()}
        value = value_of(
            parameter.value, {**self.source.constants, **self._call_names(sizes)}, self.source.texts
        ).item()
        return int(value) if isinstance(value, float) and value.is_integer() else value

    def _call_names(self, sizes: Mapping[str, int]) -> dict[str, int]:
        return {**sizes, **self.source.signature.strides(sizes)}

    def _type_name(self, dtype: DType) -> str:
        return _FLOAT8_NAMES[dtype][self.source.target.fnuz] if dtype.is_float8 else _TYPE_NAMES.get(dtype, dtype.value)

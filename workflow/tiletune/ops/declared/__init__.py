"""An op that a user has declared in a folder. formats/op_folder/ reads that into a definition."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiletune.core.dtypes import Types
from tiletune.core.errors import InputError
from tiletune.core.problem import FULL_ALIGNMENT, ROW_MAJOR, SIZE_COLUMNS, Instance, Parameters, Problem, Variant
from tiletune.ops.base import DispatchKey, Op
from tiletune.ops.cases import Answer, Array, Case, Magnitude
from tiletune.ops.declared import probes
from tiletune.ops.declared.definition import DeclaredAxis, Definition
from tiletune.ops.declared.launches import can_launch
from tiletune.ops.declared.probed_problems import ProbedProblems
from tiletune.ops.declared.signature import Signature
from tiletune.ops.declared.source import InstanceSource, SignatureSource
from tiletune.ops.declared.verification import Verification
from tiletune.ops.expressions import TextValues, holds, value_of
from tiletune.ops.family import Axis, Family, Points
from tiletune.ops.tiling import LAUNCH_SECONDS
from tiletune.ops.vocabulary import names_for, text_values_for
from tiletune.targets import Target

FAMILY = "kernel"
LARGEST_VALUE = 10**15  # of an axis. Formulas are evaluated in floating point, which is exact below it.
_SIZES_IN_KEY, _FOLD_FACTOR, _FOLD_MODULUS = 7, 1000003, 2**40  # as in kernels/declared/problem.hpp


class DeclaredOp(Op):
    layouts = (ROW_MAJOR,)
    templates = Path(__file__).parent / "templates"

    def __init__(self, definition: Definition) -> None:
        self.definition, self.name, self.signature = definition, definition.name, Signature(definition)
        self.types, self.dimensions = tuple(map(Types.of, definition.dtypes)), tuple(definition.sizes)
        self._fallback_values: Parameters = {axis.name: axis.fallback for axis in definition.axes}
        typed = (place for place, each in enumerate(self.signature.tensors) if not each.dtype and not each.optional)
        self.typed_tensor = next(typed, None)
        self._probed = functools.cache(functools.partial(ProbedProblems, self))
        self.families = {FAMILY: self._family()}

    @property
    def fingerprint(self) -> str:
        return self.definition.digest

    @property
    def text_values(self) -> TextValues:
        return {
            **text_values_for(self),
            **{axis.name: tuple(axis.names) for axis in self.definition.axes if axis.names},
        }

    @property
    def signature_source(self) -> SignatureSource:
        return SignatureSource(self.signature)

    def source_of(self, instance: Instance, target: Target) -> InstanceSource:
        values = self.families[FAMILY].with_defaults(instance.parameters)
        return InstanceSource(
            self.definition, self.signature, replace(instance, parameters=values), target, self.text_values
        )

    def variants_on(self, target: Target) -> list[Variant]:
        """It needs no matrix instructions."""
        return self.variants

    def flaw(self, problem: Problem) -> str | None:
        if problem.alignment != FULL_ALIGNMENT or not problem.beta_zero:
            return f"{self.name} takes neither an alignment nor a beta"
        if len(problem.sizes) == len(SIZE_COLUMNS) < len(self.dimensions):
            return f"{self.name} has {len(self.dimensions)} sizes, so only its op.yaml can state its problems"
        if flaw := super().flaw(problem):
            return flaw
        empty = (each for each in self.signature.tensors if min(self.signature.shape(each, problem.sizes)) < 1)
        return next((f"with these sizes, the tensor {tensor.name} has no elements" for tensor in empty), None)

    def dispatch_key(self, problem: Problem) -> DispatchKey:
        """The last number stands for all the sizes that the key has no room for."""
        sizes = list(problem.sizes.padded)
        while len(sizes) > _SIZES_IN_KEY:
            sizes[-2:] = [(sizes[-2] + _FOLD_FACTOR * sizes[-1]) % _FOLD_MODULUS]
        return DispatchKey(problem.alignment, tuple(sizes[:3]), tuple(sizes[3:]))

    def problem(self, types: Types, sizes: Sequence[int]) -> Problem:
        return Problem(self.name, types, ROW_MAJOR, self.sizes(sizes))

    def case(self, problem: Problem, target: Target) -> Case:
        return probes.case_of(self.signature, problem)

    def probes(self, variant: Variant, target: Target) -> list[Case]:
        return [self.case(problem, target) for problem in self._probed(variant, target).shared]

    def fallback(self, variant: Variant, target: Target) -> Instance:
        return self.families[FAMILY].instance(variant, self._fallback_values)

    def input_values(self, case: Case, target: Target, seed: int) -> dict[int, Array]:
        try:
            return Verification(self.signature, self.definition.reference, case, target).input_values(seed)
        except InputError as error:
            raise InputError(f"on {case}, {error}") from None

    def answers(self, case: Case, target: Target, read: Callable[[int], Array]) -> list[Answer]:
        try:
            return Verification(self.signature, self.definition.reference, case, target).answers(read)
        except InputError as error:
            raise InputError(f"on {case}, {error}") from None

    def flops(self, problem: Problem) -> float:
        return float(value_of(self.definition.flops, problem.sizes, {}))

    def least_bytes(self, problem: Problem) -> float:
        operands = (self.signature.operand(tensor, problem) for tensor in self.signature.tensors)
        return float(sum((1 + each.updated) * each.dtype.bytes_for(math.prod(each.sizes)) for each in operands))

    def least_seconds(self, problem: Problem, target: Target) -> float:
        """A kernel may gather a few rows of a large table, or compute in a faster type than its tensors have."""
        return 0

    def _family(self) -> Family:
        axes = tuple(map(_axis, self.definition.axes))
        required = (f"{axis.name}{'_' * bool(axis.names)}{{{axis.name}}}" for axis in axes if axis.default is None)
        return Family(
            name=FAMILY,
            template="kernel.hip.j2",
            imported_templates=("launcher.j2",),
            axes=axes,
            name_pattern=f"{FAMILY}_{'_'.join(required) or 'plain'}",
            compiles_alone=bool(self.definition.macros),
            rules={"runs_a_probe": self.runs_a_probe},
            estimate=self._estimate,
            probes=self._variations,
            uses_counters=lambda _: False,
        )

    def usual_sizes(self) -> list[list[int]]:
        return probes.usual_sizes(len(self.dimensions))

    def _variations(self, instance: Instance, target: Target) -> list[Case]:
        point = SimpleNamespace(**self.families[FAMILY].with_defaults(instance.parameters))
        probed = self._probed(instance.variant, target)
        if not (problem := probed.supported_by(point)):
            return []
        magnitudes = [each for each in Magnitude if each not in self.definition.skipped_magnitudes]
        plain = [] if problem in probed.shared else [self.case(problem, target)]
        return [*plain, *probes.variations(self.signature, problem, magnitudes)]

    def runs_a_probe(self, p: Points, target: Target, variant: Variant) -> Any:
        return self._probed(variant, target).reach(p)

    def _estimate(self, p: Points, target: Target, problem: Problem) -> Any:
        """Nothing is known of the kernel but what it can launch, so measurements alone guide the search."""
        return np.where(self.can_run(p, target, problem), LAUNCH_SECONDS + self.floor_seconds(problem, target), np.inf)

    def can_run(self, p: Points, target: Target, problem: Problem) -> Any:
        names = {**names_for(problem.variant, target), **vars(p), **problem.sizes}
        names |= self.signature.strides(problem.sizes)
        fits, texts = np.True_, self.text_values
        for launch in self.definition.launches:
            fits = fits & can_launch(launch, names, texts, target)
        for condition in self.definition.supports:
            fits = fits & holds(condition, names, texts)
        return np.broadcast_arrays(fits, *vars(p).values())[0]


def _axis(declared: DeclaredAxis) -> Axis:
    if isinstance(declared.fallback, bool):
        return Axis(declared.name, False, (False, True))
    return Axis(declared.name, choices=tuple(declared.names), largest=LARGEST_VALUE, smallest=-LARGEST_VALUE)
